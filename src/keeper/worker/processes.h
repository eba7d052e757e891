/* The keeper's side of the guest's commands: it logs their output and serves the process calls. */
#pragma once

#include "protocol/call.h"
#include "protocol/keeper/calls.h"
#include "protocol/link/link.h"

struct processes;

/* The link has just opened its epoch. Reconciles the records in dir with what the guest runs. */
int processes_start(int dir, struct link *link, enum guest_history history,
                    struct output_limits limits, struct processes **ret, struct error *err);

/* Runs `true` the way a client's command would run, and keeps no record, so that the first real
 * command finds the path warm. */
int processes_warm_up(struct processes *processes, struct error *err);

/* When a command last started, ended, or had input or output: wall time in milliseconds. */
int64_t processes_last_activity(struct processes *processes);

int processes_running(struct processes *processes);

/* After link_fail, before the keeper exits: makes the logs durable, and lets readers take what
 * was logged for up to a second. */
void processes_finish(struct processes *processes);

/* The context is a struct processes. */
extern const struct call_handler process_calls[];
