/* What a VMM and its guest's console print, kept in a bounded log in VM_FOLDER. It passes through a
 * named pipe, so a later keeper can take over; while there is none, output waits in the pipe. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/io.h"

struct console;

int console_start(int dir, struct console **ret, struct error *err);
/* As vmm_halt_fd. */
int console_halt_fd(const struct console *console);
/* As vmm_filesystem_has_failed. */
bool console_has_shown_failure(const struct console *console);
/* An end to give to the VMM. access is O_WRONLY or O_RDWR. */
int console_open_writer(int dir, int access, struct error *err);
/* Appends the end of the log as one printable line of at most limit bytes. */
void console_tail(struct console *console, size_t limit, struct buffer *into);
/* Takes NULL. */
void console_stop(struct console *console);

/* The part of console_tail that picks from a log and cleans it. */
void console_summarize(struct bytes log, size_t limit, struct buffer *into);
/* Whether the output has what Linux prints as it halts or powers off. */
bool console_shows_halt(struct bytes output);
