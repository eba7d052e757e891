/* A runner does one sandbox's operations, in order, and exists only while there are any. */
#pragma once

#include "server/control/core/state.h"

/* Sees to it that the sandbox's operations are being worked on. If the sandbox has no runner, this
 * thread does the first of them, for as long as the deadline allows. */
void runner_work(struct control *control, const char *sandbox, int64_t deadline);
/* The same for every sandbox of the set, without waiting. */
int runner_resume_all(struct control *control, enum sandbox_set set, struct error *err);
/* For store_listen, with the control as the context: wakes the sandbox's waiters, and has its
 * runner look at the store again. */
void runner_hear_change(void *context, const char *sandbox);
/* Waits for all runners to end, once control is closing. */
void runner_await_all(struct control *control);
