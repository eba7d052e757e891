/* The API process reads what clients send, so it runs as an account that owns only control/ and
 * can reach only the node's socket. Without root it stays the operator's own account. */
#pragma once

#include "lib/base/error.h"

/* Both user and group. Neither Debian nor systemd hands out this id. */
#define API_ACCOUNT 65530

/* Gives the folder and the files in it to that account. */
int privilege_give_folder(int folder, struct error *err);
/* Lets that account, and no other, connect to the socket in the folder. */
int privilege_share_socket(int folder, const char *name, struct error *err);

/* For good: the account, no groups, no capabilities, no new privileges. */
int privilege_drop(struct error *err);
