/* What is known about each path of a working folder: on the host, in the guest, and when the two
 * last agreed. */
#pragma once

#include "lib/base/digest.h"
#include "lib/base/file.h"
#include "lib/base/hash_map.h"
#include "protocol/link/workspace_ops.h"

/* The name under which a pull writes a file until it is whole. */
#define PULL_DRAFT ".berth-draft"

enum kind {
    KIND_NONE = 0,
    KIND_FOLDER = 'd',
    KIND_FILE = 'f',
    KIND_EXECUTABLE = 'x',
    KIND_LINK = 'l',
    KIND_SPECIAL = 'o',
};

/* Only files and links have a digest. It is empty until their content has been read. */
struct version {
    char kind;
    char digest[DIGEST_SIZE];
    int64_t size;
};

/* A file's content is taken to be unchanged while these stay the same. */
struct stamp {
    int64_t size, modified_ns, changed_ns;
};

struct side {
    struct version version;
    struct stamp stamp;
    mode_t mode;
    bool is_current;  /* if false, the rest is as an earlier run left it */
    bool is_volatile; /* the stamp is too new to be relied on later */
    bool has_children;
};

struct row {
    char *path;
    struct version base; /* what the changes of both sides are measured from */
    /* If the base came from a pull, sent is what it was before the sandbox's work. */
    bool was_pulled;
    struct version sent;
    bool was_declined; /* that pull kept the user's file at a conflict */
    bool is_replaced;  /* the base came from the sibling that this pull replaces */
    struct side host, guest;
    size_t step; /* its place in the plan, counted from 1; or 0 */
};

/* Starts as {0}. */
struct rows {
    struct row **items;
    size_t count;
};

#define auto_rows __attribute__((cleanup(rows_free)))

void rows_add(struct rows *rows, struct row *row);
/* Frees the list, and not the rows. */
void rows_free(struct rows *rows);

/* Starts as {0}. A row never moves. */
struct path_table {
    struct rows all;
    struct hash_map by_path;
};

struct row *path_table_find(const struct path_table *table, const char *path);
/* Adds the row if it is missing. */
struct row *path_table_get(struct path_table *table, const char *path);
/* Returns NULL for a path at the top of the folder. */
struct row *path_table_parent(struct path_table *table, const struct row *row);
void path_table_free(struct path_table *table);

static inline bool version_is_file(const struct version *version)
{
    return version->kind == KIND_FILE || version->kind == KIND_EXECUTABLE;
}

static inline bool version_has_content(const struct version *version)
{
    return version_is_file(version) || version->kind == KIND_LINK;
}

static inline bool version_is_unread(const struct version *version)
{
    return version_has_content(version) && !*version->digest;
}

/* A version that is unread equals nothing. */
bool version_equal(const struct version *a, const struct version *b);

bool stamp_equal(const struct stamp *a, const struct stamp *b);
/* Records what stat() has found, with a mode of 0 for a missing path. The digest is kept if the
 * stamp is unchanged. */
void side_observe(struct side *side, mode_t mode, struct stamp stamp);

const char *path_last_name(const char *path);
/* Whether path is top or lies in it. Everything lies in "". */
bool path_is_within(const char *path, const char *top);
/* Whether a step of the path is PULL_DRAFT, or any spelling that some filesystem takes for .git.
 * Such a path is never copied. */
bool path_is_reserved(const char *path);
