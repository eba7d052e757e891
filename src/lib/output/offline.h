/* The records and output of a sandbox that has no keeper. dir is the sandbox's folder. */
#pragma once

#include "protocol/codec/untyped_call.h"

/* process.list, process.get and process.read. The context points at dir. */
extern const struct call_handler offline_process_calls[];

/* The guest's memory is gone: gives each process that has no end one with the status "unknown". */
int output_end_all(int dir, struct error *err);

/* The three calls, for a keeper: the disk has all that they need, but for a log that grows. */
int output_serve_list(int dir, struct call *call, struct error *err);
int output_serve_get(int dir, struct call *call, struct error *err);
int output_serve_read(int dir, struct call *call, struct error *err);

/* Fails with the reason sandbox_not_running. */
int output_not_running(struct error *err);
