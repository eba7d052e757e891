/* The one folder that holds all state. docs/architecture.md shows its layout. */
#pragma once

#include "lib/base/error.h"

/* The server stages a backup's content under these names, in node/ and in control/. */
#define STAGED_FOLDER "staged"
#define STAGED_DATABASE "staged.db"
/* This file in the home is locked while the staged copies are in use. */
#define BACKUP_LOCK "backup.lock"

/* BERTH_HOME; else for root the system service's, if that is installed; else berth under
 * XDG_DATA_HOME or ~/.local/share. The caller frees it. */
char *home_path(void);

/* The path of its berth.conf, for use with the home's descriptor. */
const char *home_settings_file(int home);

/* Whether a client may start a server for this home. ESRCH if that is systemd's job, and EPERM if
 * the caller chose no home, and so may have meant the system service. */
int home_allows_start(int home, struct error *err);

/* Returns a descriptor. Makes a missing or empty home, with its format mark and its token, and
 * refuses one from a newer berth untouched. */
int home_open(struct error *err);

/* ENOENT if the folder is no home yet. */
int home_check_format(int home, struct error *err);

/* The operator's token. The caller frees it. */
int home_token(int home, char **ret, struct error *err);

/* The URL of the server that is serving this home; ESRCH if none is. The caller frees it. */
int home_server_url(int home, char **ret, struct error *err);

/* Waits briefly for a server that is on its way out. The home is this server's for as long as any
 * process holds the descriptor that comes back. EBUSY, with REASON_ALREADY_SERVING. */
int home_claim(int home, struct error *err);

/* What berth node announces before its address. */
#define NODE_URL_PREFIX "node://"

/* Writes server.json. home_server_url gives url until the descriptor that comes back is closed. */
int home_announce(int home, const char *url, struct error *err);

/* The port that the last server announced, or 0. */
int home_last_port(int home);
