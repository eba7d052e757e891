#include "packer/tree.h"

#include <fcntl.h>
#include <limits.h>

#include "protocol/packer.h"

#define LINK_FOLLOW_LIMIT 40

struct inode *inode_new(mode_t mode)
{
    struct inode *inode = alloc_zeroed(sizeof(*inode));

    inode->mode = mode;
    inode->links = 1;
    return inode;
}

struct tree tree_new(int image, int64_t byte_limit, int under_count)
{
    /* The first block is the superblock's. */
    return (struct tree){inode_new(S_IFDIR | 0755), image, 1, byte_limit,
                         .under_count = under_count};
}

void inode_release(struct tree *tree, struct inode *inode)
{
    if (!inode || --inode->links)
        return;
    /* What a later layer deletes must not be readable from the drive. */
    if (tree->image >= 0 && S_ISREG(inode->mode) && inode->block)
        (void)fallocate(tree->image, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                        (off_t)inode->block * BLOCK_SIZE,
                        (off_t)(inode->size + BLOCK_SIZE - 1) / BLOCK_SIZE * BLOCK_SIZE);
    for (size_t i = 0; i < inode->entry_count; i++) {
        inode_release(tree, inode->entries[i].inode);
        free(inode->entries[i].name);
    }
    free(inode->entries);
    free(inode->target);
    buffer_free(&inode->attributes);
    free(inode);
}

void tree_free(struct tree *tree)
{
    tree->image = -1;
    inode_release(tree, tree->root);
}

/* The index of the first entry that does not sort before the name. */
static size_t position_of(const struct inode *folder, const char *name)
{
    size_t low = 0, high = folder->entry_count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(folder->entries[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct entry *folder_find(const struct inode *folder, const char *name)
{
    size_t at = position_of(folder, name);

    return at < folder->entry_count && text_equal(folder->entries[at].name, name)
               ? &folder->entries[at]
               : NULL;
}

static struct entry *add_entry(struct inode *folder, const char *name)
{
    size_t at = position_of(folder, name), count = folder->entry_count++;

    if ((count & (count - 1)) == 0)
        folder->entries =
            alloc_resize(folder->entries, count ? 2 * count : 1, sizeof(struct entry));
    memmove(&folder->entries[at + 1], &folder->entries[at], (count - at) * sizeof(struct entry));
    folder->entries[at] = (struct entry){text_copy(name)};
    return &folder->entries[at];
}

int folder_put(struct tree *tree, struct inode *folder, const char *name, struct inode *inode,
               struct error *err)
{
    struct entry *entry = folder_find(folder, name);
    bool is_folder = inode && S_ISDIR(inode->mode);

    if (++tree->entry_count > IMAGE_ENTRY_LIMIT || folder->entry_count >= FOLDER_ENTRY_LIMIT ||
        (is_folder && folder->depth >= TREE_DEPTH_LIMIT) || strlen(name) > NAME_MAX) {
        inode_release(tree, inode);
        return bad_image(err,
                         "an image has at most %d entries, %d in one folder, %d folders deep, with "
                         "names of up to %d bytes",
                         IMAGE_ENTRY_LIMIT, FOLDER_ENTRY_LIMIT, TREE_DEPTH_LIMIT, NAME_MAX);
    }
    entry = entry ? entry : add_entry(folder, name);
    inode_release(tree, entry->inode);
    entry->inode = inode;
    entry->layer = tree->layer;
    if (tree_is_under(tree, tree->layer))
        entry->covers = inode != NULL;
    else if (tree->under_count == PACKER_OVER_UNKNOWN)
        entry->covers |= !inode;
    if (is_folder) {
        inode->parent = folder;
        inode->depth = folder->depth + 1;
        inode->is_opaque = entry->covers && !tree_is_under(tree, tree->layer);
    }
    return 0;
}

int folder_remove(struct tree *tree, struct inode *folder, const char *name, struct error *err)
{
    struct entry *entry = folder_find(folder, name);

    if (!entry || entry->layer != tree->layer)
        return folder_put(tree, folder, name, NULL, err);
    if (entry->inode && S_ISDIR(entry->inode->mode))
        folder_clear(tree, entry->inode);
    return 0;
}

void folder_clear(struct tree *tree, struct inode *folder)
{
    struct error ignored;

    /* Each name gets a whiteout. That needs no new entry, so only the limit on entries can fail it.
     */
    for (size_t i = 0; i < folder->entry_count; i++)
        (void)folder_remove(tree, folder, folder->entries[i].name, &ignored);
}

struct search {
    struct tree *tree;
    bool makes;
    int links_left;
};

static int descend(struct search *search, struct inode **folder, const char *path,
                   struct error *err);

static int step(struct search *search, struct inode **folder, const char *name, struct error *err)
{
    struct entry *entry = folder_find(*folder, name);

    if (text_equal(name, "..") || text_equal(name, ".")) {
        *folder = name[1] && (*folder)->parent ? (*folder)->parent : *folder;
        return 0;
    }
    if (entry && entry->inode && S_ISLNK(entry->inode->mode)) {
        if (search->links_left-- <= 0)
            return bad_image(err, "its path leads through a loop of links");
        return descend(search, folder, entry->inode->target, err);
    }
    if (entry && entry->inode && S_ISDIR(entry->inode->mode)) {
        if (search->makes)
            entry->layer = search->tree->layer;
        *folder = entry->inode;
        return 0;
    }
    if (!search->makes) {
        *folder = NULL;
        return 0;
    }
    if (entry && entry->inode)
        return bad_image(err, "its path leads through %s, which is no folder", name);

    struct inode *made = inode_new(S_IFDIR | 0755);
    if (folder_put(search->tree, *folder, name, made, err) < 0)
        return error_pass(err);
    *folder = made;
    return 0;
}

static int descend(struct search *search, struct inode **folder, const char *path,
                   struct error *err)
{
    if (*path == '/')
        *folder = search->tree->root;
    while (*folder && *(path += strspn(path, "/"))) {
        auto_free char *name = bytes_to_text(bytes_of(path, strcspn(path, "/")));

        path += strlen(name);
        if (step(search, folder, name, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int tree_find_folder(struct tree *tree, const char *path, bool makes, struct inode **ret,
                     struct error *err)
{
    *ret = tree->root;
    return descend(&(struct search){tree, makes, LINK_FOLLOW_LIMIT}, ret, path, err);
}
