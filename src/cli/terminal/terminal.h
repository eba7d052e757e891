/* The user's terminal, while a command in a guest has it. */
#pragma once

#include "lib/base/bytes.h"

struct terminal_size {
    int columns;
    int rows;
};

/* 80 by 24 if there is no terminal. */
struct terminal_size terminal_size(void);
/* A TERM that describes it, and that any guest knows. */
const char *terminal_type(void);

/* Does nothing unless stdin is a terminal. */
void terminal_make_raw(void);
/* Lets Ctrl-C reach berth itself, until terminal_make_raw is called again. */
void terminal_allow_interrupt(void);
/* Follows the modes that the guest's output sets. */
void terminal_observe(struct bytes output);
/* Undoes raw mode, and the modes that the guest has left set. */
void terminal_restore(void);
