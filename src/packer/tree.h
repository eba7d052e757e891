/* The tree of an image's files, in memory. Their content is written to the image as it arrives. */
#pragma once

#include <sys/stat.h>

#include "lib/base/error.h"
#include "lib/base/io.h"
#include "protocol/reasons.h"

#define BLOCK_SIZE 4096
#define TREE_DEPTH_LIMIT 512
#define FOLDER_ENTRY_LIMIT 500000

#define bad_image(err, ...) error_refuse(err, EINVAL, REASON_BAD_IMAGE, __VA_ARGS__)

struct entry {
    char *name;
    struct inode *inode; /* NULL for a whiteout */
    int layer;           /* the last that touched it, or anything in it */
    bool covers;         /* the image under this one has that name */
};

struct inode {
    mode_t mode;
    uint32_t uid, gid;
    struct timespec modified;
    uint64_t size;
    uint32_t block;  /* the first of a file's content */
    uint32_t device; /* as the kernel encodes it */
    char *target;
    struct buffer attributes; /* as EROFS stores them */
    uint32_t links;
    bool is_under; /* its content is in the other image */

    /* Of a folder. */
    struct inode *parent;
    struct entry *entries; /* by name */
    size_t entry_count;
    int depth;
    bool is_opaque;

    uint64_t place; /* among the image's inodes; 0 until it has one */
};

struct tree {
    struct inode *root;
    int image;
    uint64_t next_block;
    int64_t bytes_left;
    int64_t entry_count;
    int layer;       /* the one being applied */
    int under_count; /* as in packer.h */
};

struct tree tree_new(int image, int64_t byte_limit, int under_count);
void tree_free(struct tree *tree);

static inline bool tree_is_under(const struct tree *tree, int layer)
{
    return layer < tree->under_count;
}

struct inode *inode_new(mode_t mode);
/* Drops one link. The inode may be NULL. */
void inode_release(struct tree *tree, struct inode *inode);

/* NULL if there is none. */
struct entry *folder_find(const struct inode *folder, const char *name);
/* Takes the inode's link, also if it fails, and replaces what had that name. */
int folder_put(struct tree *tree, struct inode *folder, const char *name, struct inode *inode,
               struct error *err);
/* These two remove entries, except those that the layer being applied has put there. */
int folder_remove(struct tree *tree, struct inode *folder, const char *name, struct error *err);
void folder_clear(struct tree *tree, struct inode *folder);

/* Finds the folder at the path, following links as if this tree were the root. With makes, missing
 * folders are made. Without it, a missing one gives NULL. */
int tree_find_folder(struct tree *tree, const char *path, bool makes, struct inode **ret,
                     struct error *err);
