/* The files that a build may copy: a plain tar archive, in a file, with an index. */
#pragma once

#include "lib/tar/tar.h"
#include "protocol/images/job_options.h"

#define CONTEXT_ENTRY_LIMIT 1000000

struct context_file {
    struct tar_entry entry; /* the context owns its strings */
    int64_t offset;         /* of its content */
};

struct context {
    int fd;
    struct context_file *files; /* sorted by path */
    size_t count;
};

#define auto_context __attribute__((cleanup(context_free)))

/* Borrows the descriptor. Free the context even after a failure. */
int context_open(int fd, struct context *context, struct error *err);
void context_free(struct context *context);

/* Appends the context's files, inside a folder, to an archive that is being written. */
int context_append_to(const struct context *context, const char *folder, int archive,
                      struct error *err);

/* Follows links. NULL if the path leads to nothing. */
const struct context_file *context_find(const struct context *context, const char *path);

typedef int (*piece_taker)(void *taker, struct bytes piece, struct error *err);
int context_read(const struct context *context, const struct context_file *file, piece_taker take,
                 void *taker, struct error *err);

/* Visits each match of the pattern and all that the match holds, and returns the count. For the
 * pattern "a/b", the file a/b/c has the name "b/c" and the path "a/b/c". */
typedef int (*context_visitor)(void *visitor, const struct context_file *file, const char *name,
                               const char *path, struct error *err);
int context_visit(const struct context *context, const char *pattern, context_visitor visit,
                  void *visitor, struct error *err);
