/* The web console's files. They hold no secret, and the page calls the API like any client. */
#pragma once

#include "server/api/router.h"

struct console_file {
    const char *name;
    const char *type;
    const unsigned char *content;
    size_t size;
};

/* Made by console/pack.py. It ends with a NULL name. */
extern const struct console_file console_files[];
extern const struct dialect console_dialect;
