/* The one folder that holds all state. docs/architecture.md shows its layout. */
#pragma once

#include "base/error.h"

/* BERTH_HOME, else berth under XDG_DATA_HOME or ~/.local/share. The caller frees it. */
char *home_path(void);

/* Returns a descriptor. Makes a missing or empty home, with its format mark and its token, and
 * refuses one from a newer berth untouched. */
int home_open(struct error *err);

/* The operator's token. The caller frees it. */
int home_token(int home, char **ret, struct error *err);

/* The URL of the server that is serving this home; ESRCH if none is. The caller frees it. */
int home_server_url(int home, char **ret, struct error *err);
