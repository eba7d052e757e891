#include "guest/file_pack.h"

#include <search.h>
#include <sys/sysmacros.h>

#include "guest/file_request.h"
#include "guest/file_walk.h"
#include "guest/paths.h"
#include "lib/tar/tar.h"
#include "protocol/reasons.h"

#define GENERATED_FILE_LIMIT (16 * MIB)

struct packer {
    struct file_request *request;
    const char *top; /* the name of the first entry */
    struct buffer out;
    void *linked_files; /* a tree of struct linked_file */
};

/* A file with hard links, and the name under which its content was sent. */
struct linked_file {
    dev_t device;
    ino_t inode;
    char name[];
};

static int compare_files(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct linked_file));
}

/* The name under which this file was already sent, or NULL if this is its first. */
static const char *earlier_name(struct packer *packer, const struct stat *status, const char *name)
{
    if (status->st_nlink < 2)
        return NULL;

    struct linked_file *file = alloc_zeroed(sizeof(*file) + strlen(name) + 1);
    file->device = status->st_dev;
    file->inode = status->st_ino;
    memcpy(file->name, name, strlen(name) + 1);
    struct linked_file **found = tsearch(file, &packer->linked_files, compare_files);
    if (found && *found == file)
        return NULL;
    free(file);
    return found ? (*found)->name : NULL;
}

static int send_when(struct packer *packer, size_t threshold, struct error *err)
{
    if (packer->out.len < threshold)
        return 0;
    int result = file_request_send(packer->request, buffer_bytes(&packer->out), err);
    packer->out.len = 0;
    return result;
}

static int pack_content(struct packer *packer, int fd, const char *path, int64_t size,
                        struct error *err)
{
    for (int64_t left = size; left;) {
        if (send_when(packer, LINK_CHUNK, err) < 0)
            return error_pass(err);
        size_t wanted = min_size(left, LINK_CHUNK - packer->out.len);
        ssize_t got = read(fd, buffer_reserve(&packer->out, wanted), wanted);
        if (got < 0)
            return path_error(err, errno, "read", path);
        if (got == 0)
            return error_refuse(err, EBUSY, REASON_GUEST_PATH,
                                "%s shrank while it was read; try again", path);
        buffer_commit(&packer->out, got);
        left -= got;
    }
    tar_append_padding(&packer->out, size);
    return 0;
}

/* Packs a file such as those of /proc. The header needs its size, which is known only after reading
 * all of it. */
static int pack_generated(struct packer *packer, int fd, const char *path, struct tar_entry *entry,
                          struct error *err)
{
    auto_buffer struct buffer content = {0};
    ssize_t got;

    while ((got = read(fd, buffer_reserve(&content, LINK_CHUNK), LINK_CHUNK)) > 0) {
        buffer_commit(&content, got);
        if (content.len > GENERATED_FILE_LIMIT)
            return path_error(err, EFBIG, "read", path);
    }
    if (got < 0 && errno != EAGAIN)
        return path_error(err, errno, "read", path);
    entry->size = (int64_t)content.len;
    tar_append_header(&packer->out, entry);
    buffer_append(&packer->out, buffer_bytes(&content));
    tar_append_padding(&packer->out, entry->size);
    return 0;
}

static int pack_file(struct packer *packer, const struct walk_item *item, struct tar_entry *entry,
                     struct error *err)
{
    struct stat status;
    auto_fd int fd = file_open_regular(item->folder, item->name, item->depth ? O_NOFOLLOW : 0,
                                       item->path, &status, err);

    if (fd < 0)
        return fd == -ENOENT && item->depth ? 0 : fd;
    const char *earlier = earlier_name(packer, &status, entry->path);
    if (earlier) {
        entry->type = TAR_HARD_LINK;
        entry->target = earlier;
        tar_append_header(&packer->out, entry);
        return 0;
    }
    if (!status.st_blocks && file_is_generated(fd))
        return pack_generated(packer, fd, item->path, entry, err);
    entry->size = status.st_size;
    tar_append_header(&packer->out, entry);
    return pack_content(packer, fd, item->path, entry->size, err);
}

static enum tar_type type_of(mode_t mode)
{
    switch (mode & S_IFMT) {
    case S_IFDIR:
        return TAR_FOLDER;
    case S_IFLNK:
        return TAR_SYMLINK;
    case S_IFCHR:
        return TAR_CHARACTER_DEVICE;
    case S_IFBLK:
        return TAR_BLOCK_DEVICE;
    case S_IFIFO:
        return TAR_FIFO;
    default:
        return TAR_FILE;
    }
}

/* An archive of the root has /proc and /sys as empty folders. */
static bool is_kernel_folder(const struct walk_item *item)
{
    auto_fd int fd = openat(item->folder, item->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

    return fd >= 0 && file_is_generated(fd) && !file_is_generated(item->folder);
}

static int pack_item(void *context, const struct walk_item *item, struct error *err)
{
    struct packer *packer = context;
    const struct stat *status = &item->status;
    const char *root = packer->request->path;
    const char *below = item->depth ? item->path + (root[1] ? strlen(root) : 0) : "";
    auto_free char *name =
        text_format("%s%s%s", packer->top, below, S_ISDIR(status->st_mode) ? "/" : "");
    auto_free char *target =
        S_ISLNK(status->st_mode) ? file_link_target(item->folder, item->name) : text_copy("");
    struct tar_entry entry = {.type = type_of(status->st_mode),
                              .path = name,
                              .target = target,
                              .mode = status->st_mode & 07777,
                              .uid = status->st_uid,
                              .gid = status->st_gid,
                              .modified_s = status->st_mtime,
                              .device_major = major(status->st_rdev),
                              .device_minor = minor(status->st_rdev)};

    if (!target)
        return errno == ENOENT ? WALK_PAST : path_error(err, errno, "read", item->path);
    /* Tar has no type for a socket. */
    if (S_ISSOCK(status->st_mode))
        return WALK_PAST;
    if (entry.type != TAR_FILE)
        tar_append_header(&packer->out, &entry);
    else if (pack_file(packer, item, &entry, err) < 0)
        return error_pass(err);
    if (send_when(packer, LINK_CHUNK, err) < 0)
        return error_pass(err);
    return entry.type == TAR_FOLDER && !is_kernel_folder(item) ? WALK_INTO : WALK_PAST;
}

static int pack(struct packer *packer, const struct walk_item *top, struct error *err)
{
    const struct walker walker = {.visit = pack_item, .context = packer};

    if (file_request_announce(packer->request, &top->status, err) < 0 ||
        pack_item(packer, top, err) < 0 ||
        (S_ISDIR(top->status.st_mode) && file_walk(top->path, &walker, err) < 0))
        return error_pass(err);
    tar_append_end(&packer->out);
    return send_when(packer, 0, err) < 0 ? error_pass(err)
                                         : file_request_send_end(packer->request, err);
}

/* The name of the archive's top entry, to free. It is the path's last step, with ".." resolved, or
 * "." for the root. */
static char *top_name(const char *path)
{
    auto_free char *real = text_equal(strrchr(path, '/'), "/..") ? realpath(path, NULL) : NULL;
    const char *name = strrchr(real ? real : path, '/') + 1;

    return text_copy(*name && !text_equal(name, "..") ? name : ".");
}

int file_serve_pack(struct stream *stream, struct bytes fields, struct error *err)
{
    auto_request struct file_request request = {0};

    if (file_request_open(&request, stream, fields, err) < 0)
        return error_pass(err);
    struct walk_item top = {AT_FDCWD, request.path, request.path};
    if (stat(request.path, &top.status) < 0 ||
        faccessat(AT_FDCWD, request.path, R_OK, AT_EACCESS) < 0)
        return path_error(err, errno, "read", request.path);
    if (!S_ISDIR(top.status.st_mode) && require_regular(&top.status, "read", request.path, err) < 0)
        return error_pass(err);

    auto_free char *name = top_name(request.path);
    struct packer packer = {.request = &request, .top = name};
    int result = pack(&packer, &top, err);
    buffer_free(&packer.out);
    tdestroy(packer.linked_files, free);
    return result;
}
