/* The process, file and port calls, which the monitor admits and then passes to the worker. */
#pragma once

#include "keeper/confined/monitor_link.h"
#include "keeper/worker/processes.h"

/* Counts a call as open. It comes before the call's thread starts, so that no later report of the
 * activity misses the call. */
void guest_call_note_arrival(void);
/* Serves a COMMAND_SERVE_CALL to its end. */
void guest_call_serve(struct command *command, struct link *link, struct processes *processes);
/* Sets open_calls and last_call_ms. */
void guest_calls_report(struct keeper_result *into);
/* In place of guest_call_serve, if no thread could be started. */
void guest_call_note_end(void);
