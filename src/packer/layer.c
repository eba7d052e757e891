#include "packer/layer.h"

#include <archive.h>
#include <archive_entry.h>
#include <limits.h>
#include <openssl/evp.h>

#include "packer/erofs.h"
#include "protocol/packer.h"

#define PIECE_SIZE (256 * KIB)
#define WHITEOUT ".wh."
#define OPAQUE_MARK WHITEOUT WHITEOUT ".opq"

/* One reader decompresses and another parses, so that the tar can be hashed between them. */
struct layer {
    struct tree *tree;
    struct archive *compressed, *tar;
    EVP_MD_CTX *hash;
    uint8_t *piece;
    int64_t bytes_left; /* a limit for the whole tar, with its headers */
    bool is_empty;
    bool is_too_large;
};

static void layer_free(struct layer *layer)
{
    (void)archive_read_free(layer->tar);
    (void)archive_read_free(layer->compressed);
    EVP_MD_CTX_free(layer->hash);
    free(layer->piece);
}

static la_ssize_t read_tar(struct archive *tar, void *context, const void **ret)
{
    struct layer *layer = context;
    size_t size = 0;
    la_int64_t offset;
    int result = layer->is_empty ? ARCHIVE_EOF
                                 : archive_read_data_block(layer->compressed, ret, &size, &offset);

    if (result == ARCHIVE_EOF) {
        layer->is_empty = true;
        return 0;
    }
    layer->is_too_large = (layer->bytes_left -= (int64_t)size) < 0;
    if (result != ARCHIVE_OK || layer->is_too_large || !EVP_DigestUpdate(layer->hash, *ret, size))
        return -1;
    return (la_ssize_t)size;
}

static int refuse_size(struct error *err)
{
    return bad_image(err, "it unpacks to more than this server takes; its setting is max-image");
}

static int refuse_archive(const struct layer *layer, struct error *err)
{
    const char *cause = archive_error_string(layer->compressed);

    if (layer->is_too_large)
        return refuse_size(err);
    cause = cause ? cause : archive_error_string(layer->tar);
    return bad_image(err, "it is no whole tar archive, plain or in gzip, zstd, xz or bzip2 (%s)",
                     cause ? cause : "it ends early");
}

/* The path without "." and "..", and with no slash in front. NULL if it climbs out of the root. */
static char *clean_path(const char *path)
{
    auto_free char *clean = alloc_zeroed(strlen(path) + 2);
    size_t length = 0;

    for (size_t size; *(path += strspn(path, "/")); path += size) {
        size = strcspn(path, "/");
        if (size == 2 && text_starts_with(path, "..")) {
            if (!length)
                return NULL;
            length = (char *)memrchr(clean, '/', length) - clean;
        } else if (size != 1 || *path != '.') {
            clean[length++] = '/';
            memcpy(clean + length, path, size);
            length += size;
        }
    }
    return bytes_to_text(bytes_of(clean + 1, length ? length - 1 : 0));
}

/* Cuts the last name off a clean path, and gives both. */
static const char *split_path(char *path, const char **ret_folder)
{
    char *slash = strrchr(path, '/');

    *ret_folder = slash ? path : "";
    if (slash)
        *slash = '\0';
    return slash ? slash + 1 : path;
}

static int take_content(struct layer *layer, struct inode *inode, struct error *err)
{
    struct tree *tree = layer->tree;
    off_t start = (off_t)tree->next_block * BLOCK_SIZE;

    inode->block = inode->size ? (uint32_t)tree->next_block : 0;
    tree->next_block += (inode->size + BLOCK_SIZE - 1) / BLOCK_SIZE;
    for (uint64_t done = 0; done < inode->size;) {
        la_ssize_t count =
            archive_read_data(layer->tar, layer->piece, min_size(PIECE_SIZE, inode->size - done));

        if (count <= 0)
            return refuse_archive(layer, err);
        bool is_hole = !layer->piece[0] && !memcmp(layer->piece, layer->piece + 1, count - 1);
        if (!is_hole &&
            erofs_put(tree->image, bytes_of(layer->piece, count), start + (off_t)done, err) < 0)
            return error_pass(err);
        done += count;
    }
    return 0;
}

static int take_attributes(struct archive_entry *header, struct inode *inode, struct error *err)
{
    const char *name;
    const void *value;
    size_t size;

    if (archive_entry_uid(header) >> 32 || archive_entry_gid(header) >> 32)
        return bad_image(err, "its owner does not fit in 32 bits");
    inode->mode =
        (inode->mode & S_IFMT) | (S_ISLNK(inode->mode) ? 0777 : archive_entry_perm(header) & 07777);
    inode->uid = (uint32_t)archive_entry_uid(header);
    inode->gid = (uint32_t)archive_entry_gid(header);
    inode->modified =
        (struct timespec){archive_entry_mtime(header), archive_entry_mtime_nsec(header)};
    inode->attributes.len = 0;
    for ((void)archive_entry_xattr_reset(header);
         archive_entry_xattr_next(header, &name, &value, &size) == ARCHIVE_OK;) {
        /* An overlay's attributes would steer the guest's own overlay, and a security label belongs
         * to the host on which the image was built. */
        if (!text_starts_with(name, "trusted.overlay.") && !text_equal(name, "security.selinux") &&
            erofs_add_attribute(&inode->attributes, name, bytes_of(value, size), err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int describe(struct layer *layer, struct archive_entry *header, struct inode *inode,
                    struct error *err)
{
    uint32_t major = (uint32_t)archive_entry_rdevmajor(header);
    uint32_t minor = (uint32_t)archive_entry_rdevminor(header);
    const char *target = archive_entry_symlink(header);
    int64_t size = S_ISREG(inode->mode) ? archive_entry_size(header) : 0;

    inode->is_under = tree_is_under(layer->tree, layer->tree->layer);
    if (size < 0 || size > layer->tree->bytes_left)
        return refuse_size(err);
    layer->tree->bytes_left -= size;
    if (S_ISCHR(inode->mode) || S_ISBLK(inode->mode))
        inode->device = (minor & 0xff) | (major & 0xfff) << 8 | (minor & ~0xffU) << 12;
    if (S_ISLNK(inode->mode)) {
        if (!target || !*target || strlen(target) >= PATH_MAX)
            return bad_image(err, "a link's target has 1 to %d bytes", PATH_MAX - 1);
        inode->target = text_copy(target);
    }
    inode->size = inode->target ? strlen(inode->target) : (uint64_t)size;
    if (take_attributes(header, inode, err) < 0)
        return error_pass(err);
    return S_ISREG(inode->mode) && !inode->is_under ? take_content(layer, inode, err) : 0;
}

static int find_twin(struct tree *tree, const char *target, struct inode **ret, struct error *err)
{
    auto_free char *path = clean_path(target);
    struct inode *folder = NULL;
    const char *above = "";
    const char *name = path ? split_path(path, &above) : "";

    if (tree_find_folder(tree, above, false, &folder, err) < 0)
        return error_pass(err);

    struct entry *entry = folder ? folder_find(folder, name) : NULL;
    if (!entry || !entry->inode || S_ISDIR(entry->inode->mode))
        return bad_image(err, "it is a hard link to %.200s, which the image does not have", target);
    if (entry->inode->is_under && !tree_is_under(tree, tree->layer))
        return error_refuse(err, EXDEV, PACKER_CANNOT_SPLIT, "it is linked to a shared layer");
    entry->inode->links++;
    *ret = entry->inode;
    return 0;
}

static int put_entry(struct layer *layer, struct archive_entry *header, struct inode *folder,
                     const char *name, struct error *err)
{
    struct tree *tree = layer->tree;
    struct entry *old = folder_find(folder, name);
    mode_t type = archive_entry_filetype(header);
    struct inode *inode = NULL;

    if (archive_entry_hardlink(header))
        return find_twin(tree, archive_entry_hardlink(header), &inode, err) < 0
                   ? error_pass(err)
                   : folder_put(tree, folder, name, inode, err);
    if (S_ISDIR(type) && old && old->inode && S_ISDIR(old->inode->mode)) {
        old->layer = tree->layer;
        return take_attributes(header, old->inode, err);
    }
    if (!S_ISREG(type) && !S_ISDIR(type) && !S_ISLNK(type) && !S_ISCHR(type) && !S_ISBLK(type) &&
        !S_ISFIFO(type))
        return 0;
    inode = inode_new(type);
    if (describe(layer, header, inode, err) < 0) {
        inode_release(tree, inode);
        return error_pass(err);
    }
    return folder_put(tree, folder, name, inode, err);
}

static int apply_entry(struct layer *layer, struct archive_entry *header, const char *given,
                       struct error *err)
{
    struct tree *tree = layer->tree;
    auto_free char *path = strlen(given) < PATH_MAX ? clean_path(given) : NULL;
    struct inode *folder = NULL;
    const char *above;

    if (!path)
        return bad_image(err, "its path leads out of the image, or is too long");
    const char *name = split_path(path, &above);
    if (!*name)
        return S_ISDIR(archive_entry_filetype(header))
                   ? take_attributes(header, tree->root, err)
                   : bad_image(err, "the root must be a folder");

    bool is_whiteout = text_starts_with(name, WHITEOUT);
    if (tree_find_folder(tree, above, !is_whiteout, &folder, err) < 0)
        return error_pass(err);
    if (!is_whiteout)
        return put_entry(layer, header, folder, name, err);
    /* The second search marks the folders on the way as changed. */
    if (!folder || tree_find_folder(tree, above, true, &folder, err) < 0)
        return folder ? error_pass(err) : 0;
    if (text_equal(name, OPAQUE_MARK))
        folder_clear(tree, folder);
    name += strlen(WHITEOUT);
    if (text_starts_with(name, WHITEOUT) || !*name || text_equal(name, ".") ||
        text_equal(name, ".."))
        return 0;
    return folder_remove(tree, folder, name, err);
}

static int open_layer(struct layer *layer, int fd, struct error *err)
{
    struct archive_entry *header;

    (void)archive_read_support_filter_gzip(layer->compressed);
    (void)archive_read_support_filter_zstd(layer->compressed);
    (void)archive_read_support_filter_xz(layer->compressed);
    (void)archive_read_support_filter_bzip2(layer->compressed);
    (void)archive_read_support_format_raw(layer->compressed);
    (void)archive_read_support_format_empty(layer->compressed);
    (void)archive_read_support_format_tar(layer->tar);
    (void)archive_read_support_format_empty(layer->tar);
    if (!EVP_DigestInit(layer->hash, EVP_sha256()) ||
        archive_read_open_fd(layer->compressed, fd, PIECE_SIZE) != ARCHIVE_OK)
        return refuse_archive(layer, err);

    int result = archive_read_next_header(layer->compressed, &header);
    layer->is_empty = result == ARCHIVE_EOF;
    if (result < ARCHIVE_OK ||
        archive_read_open(layer->tar, layer, NULL, read_tar, NULL) != ARCHIVE_OK)
        return refuse_archive(layer, err);
    return 0;
}

static int check_hash(struct layer *layer, const char *diff_id, struct error *err)
{
    uint8_t hash[EVP_MAX_MD_SIZE];
    char found[2 * EVP_MAX_MD_SIZE + 1];
    unsigned size = 0;
    const void *rest;
    la_ssize_t count;

    while ((count = read_tar(layer->tar, layer, &rest)) > 0)
        continue;
    if (count < 0 || !EVP_DigestFinal(layer->hash, hash, &size))
        return refuse_archive(layer, err);
    bytes_to_hex(bytes_of(hash, size), found);
    if (diff_id && !text_equal(found, diff_id))
        return bad_image(err, "its content has the digest sha256:%s, not the image's sha256:%s",
                         found, diff_id);
    return 0;
}

int layer_apply(struct tree *tree, int fd, const char *diff_id, struct error *err)
{
    __attribute__((cleanup(layer_free))) struct layer layer = {tree,
                                                               archive_read_new(),
                                                               archive_read_new(),
                                                               EVP_MD_CTX_new(),
                                                               alloc_zeroed(PIECE_SIZE),
                                                               2 * tree->bytes_left + 64 * MIB};
    struct archive_entry *header;
    int result;

    if (open_layer(&layer, fd, err) < 0)
        return error_pass(err);
    /* libarchive warns of a name that is not ASCII, and then gives its bytes unchanged. */
    while ((result = archive_read_next_header(layer.tar, &header)) == ARCHIVE_OK ||
           result == ARCHIVE_WARN) {
        const char *path = archive_entry_pathname(header);

        if (apply_entry(&layer, header, path ? path : "", err) < 0)
            return error_wrap(err, "%.200s", path ? path : "");
    }
    return result == ARCHIVE_EOF ? check_hash(&layer, diff_id, err) : refuse_archive(&layer, err);
}
