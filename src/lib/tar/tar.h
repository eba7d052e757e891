/* Tar archives as streams, with no I/O. The writer makes GNU's format, whose names are plain bytes
 * of any length. The reader takes that, ustar and pax. */
#pragma once

#include "lib/base/bytes.h"
#include "lib/base/error.h"

#define TAR_BLOCK 512

enum tar_type {
    TAR_FILE = '0',
    TAR_HARD_LINK = '1',
    TAR_SYMLINK = '2',
    TAR_CHARACTER_DEVICE = '3',
    TAR_BLOCK_DEVICE = '4',
    TAR_FOLDER = '5',
    TAR_FIFO = '6',
};

struct tar_entry {
    enum tar_type type;
    const char *path;
    const char *target; /* of a link; otherwise empty */
    int64_t mode;
    int64_t uid;
    int64_t gid;
    int64_t size; /* of the content that follows; 0 for all but files */
    int64_t modified_s;
    int64_t device_major;
    int64_t device_minor;
};

/* The caller appends a file's content, then its padding. */
void tar_append_header(struct buffer *out, const struct tar_entry *entry);
/* Adds a file's extended attribute to records, which go before its header. */
void tar_add_attribute(struct buffer *records, const char *name, struct bytes value);
void tar_append_records(struct buffer *out, struct bytes records);
void tar_append_padding(struct buffer *out, int64_t content_size);
void tar_append_end(struct buffer *out);

/* Starts with more and context set, and the rest zero. */
struct tar_reader {
    /* 1 with more input, which stays valid until the next call; 0 at its end; or an error. */
    int (*more)(void *context, struct bytes *ret, struct error *err);
    void *context;
    struct bytes input;
    int64_t content_left;
    int64_t padding_left;
    char *path;
    char *target;
};

/* 1 with an entry that is valid until the next call, 0 at the archive's end mark, or an error:
 * EINVAL if the archive is at fault. Skips what is left of the last entry. Names are unchecked. */
int tar_next(struct tar_reader *reader, struct tar_entry *ret, struct error *err);
/* 1 with a piece of the entry's content, 0 at its end, or an error. */
int tar_read(struct tar_reader *reader, struct bytes *ret, struct error *err);
void tar_reader_free(struct tar_reader *reader);

/* The name as a path below the folder it is unpacked in, to free: no slash at either end, no "."
 * step, and empty for the folder itself. NULL if it has a ".." step. */
char *tar_confine(const char *name);
