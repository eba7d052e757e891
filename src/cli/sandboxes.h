/* Finding, making and changing sandboxes, and finding their commands. Ids are the API's, with
 * their prefixes; the caller frees those that come back. */
#pragma once

#include "cli/arguments.h"
#include "cli/client.h"

extern const struct option_rule create_options[];

/* The tail of an id, for tables and hints. */
const char *short_id(const char *id);

/* reference is a name, an id or a short id. */
int sandbox_find(struct client *client, const char *reference, char **ret_id, struct error *err);

/* Checks create_options, and makes the API's Create of them. */
int sandbox_describe(const struct arguments *arguments, json_t **ret, struct error *err);
/* Adds each --env to the object's "env". */
int add_environment(const struct arguments *arguments, json_t *object, struct error *err);
/* Asks for a sandbox. From here on it must be deleted, whether or not it comes up. */
int sandbox_request(struct client *client, const json_t *description, json_t **ret_handle,
                    struct error *err);
/* Waits for it to run, and carries out each --copy. */
int sandbox_furnish(struct client *client, const json_t *handle, const struct arguments *arguments,
                    struct error *err);

/* Both wait for the operation's end. body may be NULL. */
int sandbox_act(struct client *client, const char *id, const char *action, const json_t *body,
                struct error *err);
int sandbox_delete(struct client *client, const char *id, struct error *err);
/* Deletes a sandbox on the way out, and reports a failure itself. True if it is gone. */
bool sandbox_discard(struct client *client, const char *id);

int process_list(struct client *client, const char *sandbox, bool ended_too, json_t **ret,
                 struct error *err);

enum process_default {
    THE_RUNNING_ONE,
    THE_LATEST_ONE, /* which is the running one, if there is just one */
};

/* reference is an id or a short id, or NULL for the default. */
int process_find(struct client *client, const char *sandbox, const char *reference,
                 enum process_default fallback, json_t **ret, struct error *err);
int process_signal(struct client *client, const char *sandbox, const char *process, int number,
                   struct error *err);

static inline bool process_has_ended(const json_t *process)
{
    return text_equal(json_get_text(process, "state", NULL), "exited");
}
