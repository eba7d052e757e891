/* The records and output of a sandbox that has no keeper. dir is the sandbox's folder. */
#pragma once

#include "wire/channel.h"

/* process.list, process.get and process.read. The context points at dir. */
extern const struct call_handler offline_process_calls[];

/* The guest's memory is gone: gives each process that has no end one with the status "unknown". */
int output_end_all(int dir, struct error *err);
