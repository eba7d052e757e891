/* Reads what a VMM and its guest's console print, keeps it in a bounded log, and tells the monitor
 * of a halt or a failed filesystem. The monitor opens the log's files on request. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/io.h"

struct console;

/* Borrows the pipe. The console lasts as long as the process. */
int console_start(int pipe, struct console **ret, struct error *err);
/* Appends the end of the log as one printable line of at most limit bytes. */
void console_tail(struct console *console, size_t limit, struct buffer *into);

/* The part of console_tail that picks from a log and cleans it. */
void console_summarize(struct bytes log, size_t limit, struct buffer *into);
/* Whether the output has what Linux prints as it halts or powers off. */
bool console_shows_halt(struct bytes output);
