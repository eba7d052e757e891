/* Changes the working folder. A file is replaced only if it is as the CLI last saw it. */
#pragma once

#include "guest/account.h"
#include "protocol/link/workspace_ops.h"

/* Makes the folder the account's. */
int workspace_make(const struct account *owner, struct error *err);

/* A RECORD_PUT or RECORD_REMOVE in progress. */
struct workspace_write;

struct workspace_write *workspace_write_begin(int top, const struct record *record);
void workspace_write_add(struct workspace_write *write, struct bytes piece);
/* Gives the answer. */
struct record workspace_write_finish(struct workspace_write *write);
/* Takes NULL. */
void workspace_write_free(struct workspace_write *write);
