/* Starts, finds and signals the processes in a sandbox. */
#pragma once

#include "cli/client/client.h"
#include "protocol/api/processes.h"

int process_start(struct client *client, const char *sandbox, const struct command_body *body,
                  struct arena *arena, struct command_view *ret, struct error *err);

enum process_default {
    THE_RUNNING_ONE,
    THE_LATEST_ONE, /* the latest that runs, or else the latest of all */
};

/* reference is an id or a short id. If it is NULL, fallback chooses. */
int process_find(struct client *client, const char *sandbox, const char *reference,
                 enum process_default fallback, struct arena *arena, struct process_view *ret,
                 struct error *err);
int process_signal(struct client *client, const char *sandbox, const char *process, int number,
                   struct error *err);

static inline bool process_has_ended(const struct process_view *process)
{
    return text_equal(process->state, "exited");
}

/* True if the VM ended before the process did. The API then gives the exit code 1, which the
 * command never chose. */
static inline bool process_exit_is_unknown(const struct process_view *process)
{
    return text_equal(process->exit_status, "unknown");
}
