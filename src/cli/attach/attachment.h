/* Connects this process's streams, signals and terminal to a command in a guest, and reconnects
 * whenever the connection is lost. The caller must have called signals_catch. */
#pragma once

#include "cli/client/client.h"
#include "cli/terminal/arguments.h"
#include "cli/terminal/detach_keys.h"
#include "protocol/api/processes.h"

extern const struct option_rule attachment_options[];

struct attachment_plan {
    bool forwards_stdin;
    bool is_terminal;
    bool has_joined; /* another client started the command, so it is redrawn and never killed */
    struct detach_keys detach_keys;
    bool only_hangs_up; /* if berth ends first, the command gets one SIGHUP and is not killed */
};

/* Makes the plan from the options in attachment_options. */
int attachment_plan(const struct arguments *arguments, bool is_terminal,
                    struct attachment_plan *ret, struct error *err);

/* Asks for a terminal of the size and the type of this process's own. */
void attachment_add_terminal(struct process_spec *spec, struct arena *arena);

/* Asks the server for a new session on a process that exists. */
int attachment_request(struct client *client, const char *sandbox, const char *process,
                       struct arena *arena, struct command_view *ret, struct error *err);

/* Returns the exit code for berth, or fails. If the user types the detach keys, it returns 0 and
 * sets ret_detached, which may be NULL. */
int attachment_run(struct client *client, const struct command_view *command,
                   const struct attachment_plan *plan, bool *ret_detached, struct error *err);
