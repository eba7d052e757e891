/* Signals as events, for commands that must pass them on or clean up after them. A caught signal
 * also interrupts a blocking call. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/memory.h"

int signals_catch(struct error *err);
/* Readable once a signal has come, until signals_take has given them all. -1 if none is caught. */
int signals_fd(void);
/* The number of a signal that has come, or 0. */
int signals_take(void);

/* SIGINT, SIGTERM, SIGHUP and SIGQUIT ask berth to stop. */
bool signal_asks_to_stop(int number);
/* Such a signal that has come and was not taken, or 0. */
int signals_stop_pending(void);
/* Fails with EINTR if there is one. */
int signals_check(struct error *err);
/* Sleeps, unless or until there is one. */
int signals_sleep(int milliseconds, struct error *err);

/* "TERM", "sigterm" or "15". */
must_check bool signal_parse(const char *text, int *ret);
