/* The files that a build may copy: a plain tar archive, in a file, with an index. */
#pragma once

#include "lib/tar/tar.h"
#include "protocol/images/job_options.h"

#define CONTEXT_ENTRY_LIMIT 1000000

struct context_file {
    struct tar_entry entry; /* it owns the strings */
    int64_t offset;         /* of its content */
};

struct context {
    int fd;
    struct context_file *files; /* by path */
    size_t count;
};

#define auto_context __attribute__((cleanup(context_free)))

/* Borrows the descriptor. Free the context even after a failure. */
int context_open(int fd, struct context *context, struct error *err);
void context_free(struct context *context);

/* Appends its files to an archive that is being written, in a folder. */
int context_append_to(const struct context *context, const char *folder, int archive,
                      struct error *err);

/* Follows links. NULL if the path leads to nothing. */
const struct context_file *context_find(const struct context *context, const char *path);

typedef int (*piece_taker)(void *taker, struct bytes piece, struct error *err);
int context_read(const struct context *context, const struct context_file *file, piece_taker take,
                 void *taker, struct error *err);

/* Visits each match of the pattern and all that it holds, and gives the count. A name starts with
 * the match's last step; path is the whole one, as the pattern found it. */
typedef int (*context_visitor)(void *visitor, const struct context_file *file, const char *name,
                               const char *path, struct error *err);
int context_visit(const struct context *context, const char *pattern, context_visitor visit,
                  void *visitor, struct error *err);
