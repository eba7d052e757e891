/* Tells whether a snapshot's large files have changed, mostly without reading them.
 *
 * A stamp is a file's inode and time of last write. The seal holds checksums, which settle the
 * matter when a stamp differs, as it does after the home was copied. */
#pragma once

#include "protocol/codec/json.h"

/* stamps is {NAME: {inode, written_ns}}. */
void seal_add_stamp(int folder, const char *name, json_t *stamps);

bool seal_exists(int folder);
/* For a draft that shares the memory file of another snapshot. */
int seal_inherit(int source, int draft, struct error *err);
int seal_write(int folder, const json_t *stamps, struct error *err);

/* EBADMSG if a file has changed. A copy with no seal has to be trusted. */
int seal_check(int folder, const json_t *stamps, struct error *err);
