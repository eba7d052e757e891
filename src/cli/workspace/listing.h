/* A listing is a file of the client's with an entry for each of many paths. An entry is
 *
 *   the path and a NUL; three versions; a stamp of three 64-bit numbers; a 32-bit mode
 *
 * and a version is its kind, then for a file or a link a 64-bit size and 64 hexadecimal digits. */
#pragma once

#include "cli/workspace/table.h"

struct entry {
    const char *path;
    struct version old, new;
    struct version written; /* what a push has put in the guest, which a merge makes differ */
    struct stamp stamp;
    mode_t mode;
};

void listing_append(struct buffer *listing, const struct entry *entry);
/* Returns 1 with the next entry, whose path is borrowed, 0 at the end, or -EBADMSG. */
int listing_next(struct bytes *rest, struct entry *ret);
/* Reads a file, and checks all its entries. */
int listing_read(int dir, const char *path, struct buffer *ret, struct error *err);

/* These load and save the stamps and digests of one side, which spare the next run from reading
 * unchanged files. If the listing is missing or damaged, only that time is lost. */
bool stamps_load(int dir, const char *path, struct path_table *table, bool of_guest);
void stamps_save(int dir, const char *path, const struct path_table *table, bool of_guest);
