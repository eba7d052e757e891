/* A backup is a folder of ordinary files:
 *
 *   backup.json   struct backup_head. It is replaced last, so a run that is cut off leaves the
 *                 earlier backup whole.
 *   objects/SUM   each distinct file once, sparse. One of them holds the struct backup_list.
 *
 * A sum is the SHA-256 of the file's size, and then of the offset and the content of each 4 KiB
 * block that is not all zeros. Both numbers have 64 bits, and are big-endian. */
#pragma once

#include "protocol/config/backup_list.h"

#define BACKUP_HEAD "backup.json"
#define BACKUP_LIST_LIMIT GIB

/* A file or a folder, and its path in a home. */
struct backup_source {
    int dir;
    const char *path, *place;
    bool is_optional;
    bool tells_whose; /* if this file differs, the backup is another home's */
};

struct backup_totals {
    int64_t files, new_bytes;
};

/* The folder must be empty or a backup. sources ends with one that has no path. */
int backup_save(int backup, const struct backup_source *sources, struct backup_totals *ret,
                struct error *err);
/* Into an empty folder. An error names the first damaged file. */
int backup_restore(int backup, int into, struct error *err);

/* Saving and restoring share the rest. */
int backup_read_list(int backup, struct arena *arena, struct backup_list *ret, struct error *err);
/* Copies a file, unless to is -1, and gives its sum and the bytes that it holds. */
int64_t backup_pour(int from, int to, char ret_sum[DIGEST_SIZE]);
