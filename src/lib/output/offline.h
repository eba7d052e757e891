/* The records and output of a sandbox that has no keeper. dir is the sandbox's folder. */
#pragma once

#include "protocol/call.h"

/* process.list, process.get and process.read. The context points at dir. */
extern const struct call_handler offline_process_calls[];

/* Ends each running process with the status "unknown", because the guest's memory is gone. */
int output_end_all(int dir, struct error *err);

/* The same three calls, for a keeper. It handles only the following of a growing log itself. */
int output_serve_list(int dir, struct call *call, struct error *err);
int output_serve_get(int dir, struct call *call, struct error *err);
int output_serve_read(int dir, struct call *call, struct error *err);

/* Fails with the reason sandbox_not_running. */
int output_not_running(struct error *err);
