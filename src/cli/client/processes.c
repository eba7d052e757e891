#include "cli/client/processes.h"

#include <signal.h>
#include <strings.h>

#include "cli/client/references.h"

#define SHORTEST_ID 4

int process_start(struct client *client, const char *sandbox, const struct command_body *body,
                  struct arena *arena, struct command_view *ret, struct error *err)
{
    auto_free char *path = text_format("/v1/sandboxes/%s/commands", sandbox);

    return client_call(client, &(struct request){"POST", path, command_body_message(body)}, arena,
                       command_view_target(ret), err);
}

static bool process_matches(const struct process_view *process, const char *reference)
{
    if (!reference)
        return !process_has_ended(process);
    return strcasecmp(process->process_id, reference) == 0 ||
           (strlen(reference) >= SHORTEST_ID &&
            strncasecmp(short_id(process->process_id), reference, strlen(reference)) == 0);
}

int process_find(struct client *client, const char *sandbox, const char *reference,
                 enum process_default fallback, struct arena *arena, struct process_view *ret,
                 struct error *err)
{
    auto_free char *path = text_format("/v1/sandboxes/%s/processes", sandbox);
    struct process_view_list processes = {0};
    const struct process_view *found = NULL;
    size_t count = 0;

    if (client_list(client, path, "state=all&", arena, process_view_list_target(&processes), err) <
        0)
        return error_pass(err);
    FOR_EACH (process, processes) {
        if (process_matches(process, reference)) {
            found = process;
            count++;
        }
    }
    if (!reference && count != 1 && fallback == THE_LATEST_ONE && processes.count) {
        found = found ? found : &processes.items[processes.count - 1];
        count = 1;
    }
    if (count > 1)
        return error_say(err, EINVAL, "%zu commands fit; name one from `berth ps %s`", count,
                         short_id(sandbox));
    if (!found && reference)
        return error_say(err, ENOENT, "no command has the id '%s'; `berth ps -a %s` lists them",
                         reference, short_id(sandbox));
    if (!found)
        return error_say(err, ENOENT, "no command is running in this sandbox");
    *ret = *found;
    return 0;
}

int process_signal(struct client *client, const char *sandbox, const char *process, int number,
                   struct error *err)
{
    auto_free char *path = text_format("/v1/sandboxes/%s/processes/%s:%s", sandbox, process,
                                       number == SIGKILL ? "kill" : "signal");
    struct signal_body body = {number};

    return client_send(client, &(struct request){"POST", path, signal_body_message(&body)}, err);
}
