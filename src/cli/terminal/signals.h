/* Turns signals into events, for commands that must pass them on or clean up after them. A caught
 * signal also interrupts a blocking call. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/memory.h"

int signals_catch(struct error *err);
/* Returns a descriptor that is readable while a signal is waiting to be taken, or -1 before
 * signals_catch. */
int signals_fd(void);
/* Returns the number of a signal that has come, or 0. */
int signals_take(void);

/* SIGINT, SIGTERM, SIGHUP and SIGQUIT ask berth to stop. */
bool signal_asks_to_stop(int number);
/* Returns such a signal if one has come and was not taken, or else 0. */
int signals_stop_pending(void);
/* Fails with EINTR if such a signal is pending. */
int signals_check(struct error *err);
/* Sleeps, and fails like signals_check as soon as such a signal is pending. */
int signals_sleep(int milliseconds, struct error *err);

/* Reads a signal such as "TERM", "sigterm" or "15". */
must_check bool signal_parse(const char *text, int *ret);
