/* Joins this process's streams, signals and terminal to a command in a guest, over as many
 * connections as it takes. signals_catch must have been called. */
#pragma once

#include "cli/client/client.h"
#include "cli/terminal/arguments.h"
#include "cli/terminal/detach_keys.h"
#include "protocol/api/processes.h"

extern const struct option_rule attachment_options[];

struct attachment_plan {
    bool forwards_stdin;
    bool is_terminal;
    bool has_joined; /* someone else started the command: it is redrawn, and never killed */
    struct detach_keys detach_keys;
    bool only_hangs_up; /* when berth ends first, the command gets one SIGHUP and is never killed */
};

/* Reads attachment_options. */
int attachment_plan(const struct arguments *arguments, bool is_terminal,
                    struct attachment_plan *ret, struct error *err);

/* Asks for a terminal of the size and the type of this process's own. */
void attachment_add_terminal(struct process_spec *spec, struct arena *arena);

/* A new Command for a process that exists. */
int attachment_request(struct client *client, const char *sandbox, const char *process,
                       struct arena *arena, struct command_view *ret, struct error *err);

/* command is the API's. Returns the exit code for berth, or fails. The user's detach keys give 0,
 * and set ret_detached, which may be NULL. */
int attachment_run(struct client *client, const struct command_view *command,
                   const struct attachment_plan *plan, bool *ret_detached, struct error *err);
