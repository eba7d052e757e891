#include "guest/build_export.h"

#include <glob.h>
#include <linux/openat2.h>
#include <search.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include "guest/build.h"
#include "guest/file_walk.h"
#include "guest/mounts.h"
#include "guest/paths.h"
#include "lib/tar/tar.h"
#include "protocol/link/fields.h"
#include "protocol/link/file_ops.h"

#define ATTRIBUTE_LIMIT (64 * KIB)
#define CLONE_OF_MOUNT 1 /* OPEN_TREE_CLONE */

struct export
{
    struct stream *stream;
    struct buffer out;
    struct buffer path; /* of the current entry */
    void *links;        /* a search tree of the files with several names */
    char *names;        /* room for a file's attributes */
    uint8_t *value;
};

/* One folder in the root and in each layer; -1 where a layer has none. */
struct place {
    int root;
    struct root_layers layers;
    bool is_all_new;
};

struct linked_file {
    dev_t device;
    ino_t number;
    char path[];
};

static int flush(struct export *export, size_t keep, struct error *err)
{
    while (export->out.len > keep) {
        size_t count = min_size(export->out.len, LINK_CHUNK);

        if (stream_send(export->stream, MESSAGE_DATA, bytes_of(export->out.ptr, count), FOREVER,
                        err) < 0)
            return error_pass(err);
        buffer_drop_front(&export->out, count);
    }
    return 0;
}

static int compare_files(const void *one, const void *other)
{
    return memcmp(one, other, offsetof(struct linked_file, path));
}

/* For a file with hard links, the name under which it was already sent. Otherwise NULL. */
static const char *earlier_name(struct export *export, const struct stat *status)
{
    struct linked_file *file = alloc_zeroed(sizeof(*file) + export->path.len + 1);

    file->device = status->st_dev;
    file->number = status->st_ino;
    memcpy(file->path, export->path.ptr, export->path.len);
    struct linked_file **found = tsearch(file, &export->links, compare_files);
    if (found && *found == file)
        return NULL;
    free(file);
    return found ? (*found)->path : NULL;
}

static void add_attributes(struct export *export, int fd)
{
    auto_buffer struct buffer records = {0};
    ssize_t length = flistxattr(fd, export->names, ATTRIBUTE_LIMIT);

    for (const char *name = export->names; length > 0 && name < export->names + length;
         name += strlen(name) + 1) {
        ssize_t size = fgetxattr(fd, name, export->value, ATTRIBUTE_LIMIT);
        if (size >= 0)
            tar_add_attribute(&records, name, bytes_of(export->value, size));
    }
    tar_append_records(&export->out, buffer_bytes(&records));
}

static int add_content(struct export *export, int fd, int64_t size, struct error *err)
{
    for (int64_t left = size; left;) {
        size_t wanted = min_size(left, LINK_CHUNK - export->out.len % LINK_CHUNK);
        ssize_t count = read(fd, buffer_reserve(&export->out, wanted), wanted);

        if (count <= 0)
            return path_error(err, count ? errno : EIO, "read", buffer_text(&export->path));
        buffer_commit(&export->out, count);
        left -= count;
        if (flush(export, LINK_CHUNK - 1, err) < 0)
            return error_pass(err);
    }
    tar_append_padding(&export->out, size);
    return 0;
}

static enum tar_type type_of(mode_t mode)
{
    return S_ISREG(mode)   ? TAR_FILE
           : S_ISDIR(mode) ? TAR_FOLDER
           : S_ISLNK(mode) ? TAR_SYMLINK
           : S_ISCHR(mode) ? TAR_CHARACTER_DEVICE
           : S_ISBLK(mode) ? TAR_BLOCK_DEVICE
                           : TAR_FIFO;
}

/* fd is open for a file or a folder, and target is set for a symlink. */
static int add_entry(struct export *export, int fd, const struct stat *status, const char *target,
                     struct error *err)
{
    bool is_file = S_ISREG(status->st_mode);
    const char *twin = is_file && status->st_nlink > 1 ? earlier_name(export, status) : NULL;
    struct tar_entry entry = {twin ? TAR_HARD_LINK : type_of(status->st_mode),
                              buffer_text(&export->path),
                              twin     ? twin
                              : target ? target
                                       : "",
                              status->st_mode & 07777,
                              status->st_uid,
                              status->st_gid,
                              is_file && !twin ? status->st_size : 0,
                              status->st_mtime,
                              major(status->st_rdev),
                              minor(status->st_rdev)};

    if (fd >= 0 && !twin)
        add_attributes(export, fd);
    tar_append_header(&export->out, &entry);
    if (add_content(export, fd, entry.size, err) < 0)
        return error_pass(err);
    return flush(export, LINK_CHUNK - 1, err);
}

static bool holds(int folder, const char *name)
{
    struct stat status;

    return folder >= 0 && fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

static int enter(int folder, const char *name)
{
    return folder < 0 ? -1 : openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static int add_folder(struct export *export, const struct place *place, int depth,
                      struct error *err);

static int add_member(struct export *export, const struct place *place, const char *name, int depth,
                      struct error *err)
{
    struct stat status;

    if (fstatat(place->root, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return path_error(err, errno, "read", buffer_text(&export->path));
    if (S_ISSOCK(status.st_mode))
        return 0;

    bool opens = S_ISREG(status.st_mode) || S_ISDIR(status.st_mode);
    auto_fd int fd = opens ? openat(place->root, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC) : -1;
    auto_free char *target = S_ISLNK(status.st_mode) ? file_link_target(place->root, name) : NULL;
    if (opens && fd < 0)
        return path_error(err, errno, "read", buffer_text(&export->path));
    if (add_entry(export, fd, &status, target, err) < 0)
        return error_pass(err);
    if (!S_ISDIR(status.st_mode))
        return 0;

    auto_fd int upper = enter(place->layers.upper, name);
    auto_fd int middle = enter(place->layers.middle, name);
    auto_fd int bottom = enter(place->layers.bottom, name);
    /* A folder that was moved shows files that no layer has at this path. */
    bool was_moved = fgetxattr(upper, "trusted.overlay.redirect", NULL, 0) >= 0;
    return add_folder(export,
                      &(struct place){fd, {upper, middle, bottom}, place->is_all_new || was_moved},
                      depth + 1, err);
}

static int read_names(int folder, struct names *names)
{
    auto_dir DIR *listing = folder < 0 ? NULL : folder_list(folder, ".");

    return listing ? names_read(listing, names) : folder < 0 ? 0 : -errno;
}

static int add_folder(struct export *export, const struct place *place, int depth,
                      struct error *err)
{
    auto_names struct names names = {0};
    const struct root_layers *layers = &place->layers;
    size_t length = export->path.len;
    int result = depth > WALK_DEPTH_LIMIT / 4 ? -ELOOP : read_names(place->root, &names);

    if (result < 0 || (result = read_names(layers->bottom, &names)) < 0)
        return path_error(err, result, "list", buffer_text(&export->path));
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        bool is_gone = !holds(place->root, name);

        if ((i && text_equal(name, names.items[i - 1])) ||
            (!is_gone && !place->is_all_new && holds(layers->bottom, name) &&
             !holds(layers->upper, name) && !holds(layers->middle, name)))
            continue;
        export->path.len = length;
        buffer_printf(&export->path, "/%s%s", is_gone ? ".wh." : "", name);
        if ((is_gone ? add_entry(export, -1, &(struct stat){.st_mode = S_IFREG}, NULL, err)
                     : add_member(export, place, name, depth, err)) < 0)
            return error_pass(err);
    }
    return 0;
}

/* If the matched path is a symlink, it is followed. */
static int add_match(struct export *export, int root, const char *path, struct error *err)
{
    struct open_how how = {O_RDONLY | O_NONBLOCK | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    auto_fd int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
    const char *name = strrchr(path, '/') + 1;
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return path_error(err, errno, "read", path);
    export->path.len = 0;
    buffer_printf(&export->path, "%s", *name ? name : "root");
    if (add_entry(export, fd, &status, NULL, err) < 0)
        return error_pass(err);
    return S_ISDIR(status.st_mode) ? add_folder(export, &(struct place){fd, {-1, -1, -1}}, 0, err)
                                   : 0;
}

static int add_matches(struct export *export, int root, const char *pattern, struct error *err)
{
    glob_t matches = {0};
    int result = 0;

    if (!strpbrk(pattern, "*?["))
        return add_match(export, root, pattern, err);
    (void)glob(pattern, 0, NULL, &matches);
    for (size_t i = 0; result == 0 && i < matches.gl_pathc; i++)
        result = add_match(export, root, matches.gl_pathv[i], err);
    globfree(&matches);
    return result;
}

static void export_free(struct export *export)
{
    buffer_free(&export->out);
    buffer_free(&export->path);
    tdestroy(export->links, free);
    free(export->names);
    free(export->value);
}

int build_serve_export(struct stream *stream, struct bytes request, struct error *err)
{
    __attribute__((cleanup(export_free))) struct export export = {
        stream, .names = alloc_zeroed(ATTRIBUTE_LIMIT), .value = alloc_zeroed(ATTRIBUTE_LIMIT)};
    auto_free char *pattern = fields_text(request, FILE_PATH);
    auto_fd int root = (int)syscall(SYS_open_tree, AT_FDCWD, "/", CLONE_OF_MOUNT | O_CLOEXEC);

    if (root < 0 || (pattern && *pattern != '/'))
        return path_error(err, root < 0 ? errno : EINVAL, "export", pattern ? pattern : "/");
    buffer_printf(&export.path, ".");
    if (stream_send(stream, MESSAGE_FIELDS, bytes_of(NULL, 0), FOREVER, err) < 0 ||
        (pattern ? add_matches(&export, root, pattern, err)
                 : add_folder(&export, &(struct place){root, mounts_layers()}, 0, err)) < 0)
        return error_pass(err);
    tar_append_end(&export.out);
    if (flush(&export, 0, err) < 0)
        return error_pass(err);
    return stream_send(stream, MESSAGE_END, bytes_of(NULL, 0), FOREVER, err);
}
