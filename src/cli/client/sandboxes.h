/* Making and changing sandboxes, and finding their commands. Ids are the API's, with
 * their prefixes; the caller frees those that come back. */
#pragma once

#include "cli/client/references.h"
#include "cli/sandbox/create_options.h"

/* The tail of an id, for tables and hints. */
const char *short_id(const char *id);

/* Asks for a sandbox. From here on it must be deleted, whether or not it comes up. */
int sandbox_create(struct client *client, json_t *description, json_t **ret_handle,
                   struct error *err);
/* Waits for it to run, and carries out --workspace and each --copy. */
int sandbox_prepare(struct client *client, const json_t *description, const json_t *handle,
                    const struct arguments *arguments, struct error *err);

/* A handle is {operation_id, operation?}. An operation that does not succeed is an error. */
int await_operation(struct client *client, const json_t *handle, struct error *err);
/* These three wait for the operation's end. body and ret_handle may be NULL. */
int operate(struct client *client, const char *method, const char *path, const json_t *body,
            json_t **ret_handle, struct error *err);
int sandbox_act(struct client *client, const char *id, const char *action, const json_t *body,
                struct error *err);
int sandbox_delete(struct client *client, const char *id, bool force, struct error *err);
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

/* Its VM ended first. The API then gives the exit code 1, which the command never chose. */
static inline bool process_exit_is_unknown(const json_t *process)
{
    return text_equal(json_get_text(process, "exit_status", NULL), "unknown");
}
