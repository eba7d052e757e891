/* Stores the contents of files and the targets of links, each in a file that is named by its
 * SHA-256. Nothing here syncs to disk, so whatever is read is checked against its name. */
#pragma once

#include "cli/workspace/table.h"

/* A larger file is never merged, so its content is stored only when a pull needs it. */
#define MERGE_LIMIT (8 * MIB)

enum storing {
    STORE_IF_SMALL,
    STORE_IF_MISSING,
    STORE_AFRESH, /* for a content that is about to exist nowhere else */
};

/* Starts as OBJECT_WRITER_NONE. */
struct object_writer {
    int objects; /* borrowed */
    enum storing storing;
    struct digester *digester;
    int64_t size;
    struct buffer content; /* until it is large */
    int fd;
    char *draft;
};

#define OBJECT_WRITER_NONE {.fd = -1}
#define auto_object_writer __attribute__((cleanup(object_writer_free)))

void object_writer_begin(struct object_writer *writer, int objects, enum storing storing);
int object_writer_add(struct object_writer *writer, struct bytes piece, struct error *err);
/* Sets the version's digest and size. */
int object_writer_finish(struct object_writer *writer, struct version *version, struct error *err);
void object_writer_free(struct object_writer *writer);

int objects_add(int objects, struct bytes content, enum storing storing, struct version *version,
                struct error *err);
int objects_add_file(int objects, int fd, enum storing storing, struct version *version,
                     struct error *err);

bool objects_has(int objects, const struct version *version);
/* Removes the object, unless a pull's journal has another link to it. */
void objects_drop(int objects, const struct version *version);
/* Returns a descriptor. An object that is damaged is removed, and counts as missing: ENOENT. */
int objects_open(int objects, const struct version *version, struct error *err);
int objects_read(int objects, const struct version *version, struct buffer *ret, struct error *err);
/* Gives the object a name in another folder, with the folders that lead to it. */
int objects_link(int objects, const char *name, int dir, const char *path, struct error *err);
