/* Sets up the user's terminal for a command in a guest, and restores it afterwards. */
#pragma once

#include "lib/base/bytes.h"

struct terminal_size {
    int columns;
    int rows;
};

/* Returns 80 by 24 if there is no terminal. */
struct terminal_size terminal_size(void);
/* Returns a TERM that describes the terminal, and that any guest knows. */
const char *terminal_type(void);

/* Does nothing unless stdin is a terminal. */
void terminal_make_raw(void);
/* Lets Ctrl-C reach berth itself, until terminal_make_raw is called again. */
void terminal_allow_interrupt(void);
/* Notes the terminal modes that the guest's output sets. */
void terminal_observe(struct bytes output);
/* Undoes raw mode, and the modes that the guest has left set. */
void terminal_restore(void);
