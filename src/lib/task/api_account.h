/* The API process reads what clients send, so it runs as an account that owns only control/ and can
 * reach only the node's socket. The node listener runs as the same account. When berth runs without
 * root, both keep the operator's account, and these functions do nothing. */
#pragma once

#include "lib/base/error.h"

/* Both user and group. Neither Debian nor systemd hands out this id. */
#define API_ACCOUNT 65530

/* Gives the folder and the files in it to that account. */
int api_account_give_folder(int folder, struct error *err);
/* Lets that account, and no other, connect to the socket in the folder. */
int api_account_share_socket(int folder, const char *name, struct error *err);
