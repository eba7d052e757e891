/* A backup is a folder of ordinary files:
 *
 *   backup.json   {format, created_at_ms, list}: replaced last, so a cut run leaves the one before
 *   objects/SUM   each distinct file once, sparse
 *
 * list names an object that holds {PATH: {mode, sum?, size?, written_ns?}}, with each folder before
 * its content. A sum is the SHA-256 of the size, then of each 4 KiB block that is not all zeros,
 * after its offset; both numbers are 64 bits, big-endian. */
#pragma once

#include "lib/image/catalog.h"

#define BACKUP_FORMAT 1
#define BACKUP_HEAD "backup.json"

/* A file or a folder, and its path in a home. */
struct backup_source {
    int dir;
    const char *path, *place;
    bool is_optional;
    bool tells_whose; /* a backup in which it differs is another home's */
};

struct backup_totals {
    int64_t files, new_bytes;
};

/* The folder must be empty or a backup. sources ends with one that has no path. */
int backup_save(int backup, const struct backup_source *sources, struct backup_totals *ret,
                struct error *err);
/* Into an empty folder. An error names the first damaged file. */
int backup_restore(int backup, int into, struct error *err);

/* What the two share. */
int backup_read_list(int backup, json_t **ret, struct error *err);
/* Refuses paths that lead outside, and malformed entries. */
int backup_check_list(const json_t *list, struct error *err);
/* Copies a file, unless to is -1, and gives its sum and the bytes that it holds. */
int64_t backup_pour(int from, int to, char ret_sum[DIGEST_SIZE]);
