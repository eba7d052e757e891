/* A file or a folder as one stream of records. Each has a type byte, a 16-bit mode, two 64-bit
 * numbers, a 32-bit length and that many bytes:
 *
 *   'F' a file    its size; its time of last write in ns   its path
 *   'B' blocks    their offset in the last file            up to SPARSE_RUN_LIMIT bytes
 *   'D' a folder                                           its path
 *   'E' the end
 *
 * The top's path is empty, and the others start with a slash. There are no links. Unlike tar, it
 * can leave out blocks of zeros without reading a file twice. */
#pragma once

#include "lib/base/file.h"

#define ARCHIVE_HEAD_SIZE 23
#define ARCHIVE_PATH_LIMIT 1024
#define ARCHIVE_ENTRY_LIMIT 1000000
#define ARCHIVE_FILE_LIMIT (1024 * GIB)

enum archive_type {
    ARCHIVE_FILE = 'F',
    ARCHIVE_BLOCKS = 'B',
    ARCHIVE_FOLDER = 'D',
    ARCHIVE_END = 'E',
};

struct archive_record {
    enum archive_type type;
    mode_t mode;
    int64_t place; /* a size or an offset */
    int64_t written_ns;
    struct bytes payload;
};

struct archive_source {
    int dir;
    const char *path;
    bool (*leaves_out)(const char *path); /* as in a record; may be NULL */
};

typedef int archive_sink(void *context, struct bytes bytes, struct error *err);

/* Leaves out what is neither a file nor a folder, and what vanishes meanwhile. */
int archive_pack(const struct archive_source *source, archive_sink *sink, void *context,
                 struct error *err);

/* An upper bound on the size of what archive_pack writes, even after a compression that gains
 * nothing. */
int64_t archive_size_limit(const struct archive_source *source);

/* Starts as {0}. No I/O. */
struct archive_reader {
    int64_t entries;
    int64_t file_size, file_end;
    bool has_ended;
};

/* Returns 1 with a record that fits what came before, 0 if the input holds no whole one, or
 * -EBADMSG. */
int archive_take(struct archive_reader *reader, struct bytes *in, struct archive_record *ret);

/* Makes the archive's top as name in dir, which nothing else writes to. */
struct unpacker {
    int dir;
    const char *name;
    int file; /* starts as -1 */
    int64_t written_ns;
    struct archive_reader reader;
    struct buffer pending;
};

/* EBADMSG if the stream is malformed. */
int unpacker_feed(struct unpacker *unpacker, struct bytes bytes, struct error *err);
/* Checks that the stream has ended, and syncs what was written. */
int unpacker_finish(struct unpacker *unpacker, struct error *err);
void unpacker_free(struct unpacker *unpacker);
#define auto_unpacker __attribute__((cleanup(unpacker_free)))
