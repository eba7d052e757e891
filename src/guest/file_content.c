#include "guest/file_content.h"

#include <libgen.h>
#include <sys/xattr.h>

#include "guest/file_draft.h"
#include "guest/file_request.h"
#include "guest/paths.h"

#define SYMLINK_LIMIT 40
#define KEEP_MODE (-1)

static int send_content(struct file_request *request, int fd, int64_t left, struct error *err)
{
    auto_free uint8_t *chunk = alloc_resize(NULL, LINK_CHUNK, 1);

    while (left > 0) {
        ssize_t got = read(fd, chunk, min_size(left, LINK_CHUNK));
        /* EAGAIN comes from a file such as /proc/kmsg that has nothing more for now. */
        if (got == 0 || (got < 0 && errno == EAGAIN))
            break;
        if (got < 0)
            return path_error(err, errno, "read", request->path);
        if (file_request_send(request, bytes_of(chunk, got), err) < 0)
            return error_pass(err);
        left -= got;
    }
    return file_request_send_end(request, err);
}

int file_serve_read(struct stream *stream, struct bytes fields, struct error *err)
{
    auto_request struct file_request request = {0};
    int64_t offset = fields_integer(fields, FILE_OFFSET, 0);
    int64_t length = fields_integer(fields, FILE_LENGTH, INT64_MAX);
    struct stat status;

    if (file_request_open(&request, stream, fields, err) < 0)
        return error_pass(err);
    auto_fd int fd = file_open_regular(AT_FDCWD, request.path, 0, request.path, &status, err);
    if (fd < 0)
        return fd;

    /* Stop at the present size, or a file that keeps growing would be read for ever. */
    if (!file_is_generated(fd) && length > status.st_size - offset)
        length = status.st_size - offset;
    if (offset && length > 0 && lseek(fd, offset, SEEK_SET) < 0)
        return path_error(err, errno, "seek in", request.path);
    if (file_request_announce(&request, &status, err) < 0)
        return error_pass(err);
    return send_content(&request, fd, length, err);
}

/* Where a write lands, and how it gets there. */
struct destination {
    int folder;
    char *name;
    bool must_be_new;
    bool exists;
    struct stat status;
    int64_t mode;
    int in_place_flag; /* O_APPEND or O_TRUNC for a file that is changed in place; 0 if it is
                          replaced */
    int staging;       /* the draft's folder, when it cannot be beside the file */
    struct draft draft;
};

static void destination_free(struct destination *destination)
{
    draft_discard(&destination->draft);
    close_fd(&destination->folder);
    close_fd(&destination->staging);
    free(destination->name);
}

static int step_to(struct destination *destination, const char *path)
{
    auto_free char *parent = text_copy(path);
    auto_free char *last = text_copy(path);
    int folder = openat(destination->folder, dirname(parent), O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (folder < 0)
        return -errno;
    close_fd(&destination->folder);
    destination->folder = folder;
    free(destination->name);
    destination->name = text_copy(basename(last));
    return 0;
}

/* Finds where a write lands. It follows symlinks, even dangling ones, so that the write replaces
 * their target and not the link. */
static int locate(struct destination *destination, const char *path)
{
    int result = step_to(destination, path);

    for (int i = 0; result == 0 && i < SYMLINK_LIMIT; i++) {
        auto_free char *target = file_link_target(destination->folder, destination->name);
        if (!target)
            return 0;
        result = step_to(destination, target);
    }
    return result < 0 ? result : -ELOOP;
}

static int find_destination(struct file_request *request, struct destination *destination,
                            struct error *err)
{
    auto_free char *parent = text_copy(request->path);
    int result = file_request_names_folder(request) ? -EISDIR : 0;

    if (result == 0 && fields_integer(request->fields, FILE_PARENTS, false))
        result = file_make_folder(dirname(parent), true);
    if (result < 0)
        return path_error(err, result == -EEXIST ? ENOTDIR : result, "write", request->path);

    destination->exists = stat(request->path, &destination->status) == 0;
    if (!destination->exists && errno != ENOENT)
        return path_error(err, errno, "write", request->path);
    if (destination->must_be_new &&
        (destination->exists || lstat(request->path, &destination->status) == 0))
        return path_error(err, EEXIST, "create", request->path);
    if (destination->exists &&
        require_regular(&destination->status, "write", request->path, err) < 0)
        return error_pass(err);
    if (destination->exists && faccessat(AT_FDCWD, request->path, W_OK, AT_EACCESS) < 0)
        return path_error(err, errno, "write", request->path);

    result = locate(destination, request->path);
    return result < 0 ? path_error(err, result, "write", request->path) : 0;
}

static int stage_elsewhere(struct destination *destination)
{
    static const char *const folders[] = {"/var/tmp", "/tmp", "/dev/shm"};
    int result = -ENOENT;

    for (size_t i = 0; result < 0 && i < COUNT_OF(folders); i++) {
        close_fd(&destination->staging);
        destination->staging = open(folders[i], O_PATH | O_DIRECTORY | O_CLOEXEC);
        result = destination->staging < 0
                     ? -errno
                     : draft_begin(&destination->draft, destination->staging, 0600);
    }
    return result;
}

static int begin_owned_draft(struct destination *destination)
{
    const struct stat *old = &destination->status;
    int result = draft_begin(&destination->draft, destination->folder, 0600);

    return result == 0 && fchown(destination->draft.fd, old->st_uid, old->st_gid) < 0 ? -errno
                                                                                      : result;
}

/* The path was resolved twice, and a link on it may have led elsewhere the second time. */
static bool is_still_writable(const struct destination *destination)
{
    struct stat found;

    return fstatat(destination->folder, destination->name, &found, AT_SYMLINK_NOFOLLOW) == 0 &&
           found.st_dev == destination->status.st_dev &&
           found.st_ino == destination->status.st_ino &&
           faccessat(destination->folder, destination->name, W_OK, AT_EACCESS) == 0;
}

static int begin_draft(struct file_request *request, struct destination *destination)
{
    if (!destination->exists)
        return draft_begin(&destination->draft, destination->folder,
                           destination->mode == KEEP_MODE ? 0666 : 0600);

    int result = begin_owned_draft(destination);
    /* A user may have the right to write a file, but not to create one beside it or to set that
     * one's owner. The agent then does this with its own privilege, since a crash could tear a file
     * that is written in place. */
    if ((result == -EACCES || result == -EPERM) && destination->mode == KEEP_MODE &&
        !destination->in_place_flag && is_still_writable(destination) &&
        file_request_gain_privilege(request)) {
        draft_discard(&destination->draft);
        /* The kernel would have cleared these bits if the user had written the file in place. */
        destination->status.st_mode &= ~(S_ISUID | S_ISGID);
        result = begin_owned_draft(destination);
    }
    if (result == 0 || result == -ENOSPC)
        return result;
    if (!destination->in_place_flag)
        destination->in_place_flag = O_TRUNC;
    return destination->draft.fd < 0 ? stage_elsewhere(destination) : 0;
}

static int commit(struct destination *destination)
{
    int64_t mode = destination->mode;

    if (destination->in_place_flag) {
        int result =
            draft_copy_into(&destination->draft, destination->folder, destination->name,
                            destination->in_place_flag, mode == KEEP_MODE ? 0666 : mode & 0777);
        if (result == 0 && mode != KEEP_MODE &&
            fchmodat(destination->folder, destination->name, mode & 07777, 0) < 0)
            return -errno;
        return result;
    }
    if (mode == KEEP_MODE && destination->exists)
        mode = destination->status.st_mode;
    if (mode != KEEP_MODE && fchmod(destination->draft.fd, mode & 07777) < 0)
        return -errno;
    return destination->must_be_new ? draft_publish_new(&destination->draft, destination->name)
                                    : draft_publish(&destination->draft, destination->name);
}

static int attach_notes(int fd, struct bytes fields)
{
    for (struct bytes note; fields_next(&fields, FILE_NOTE, &note);) {
        auto_free char *name = text_format(NOTE_PREFIX "%.*s", (int)note.len, note.ptr);
        char *value = name;

        strsep(&value, "=");
        if (value && fsetxattr(fd, name, value, strlen(value), 0) < 0)
            return -errno;
    }
    return 0;
}

static int write_file(struct stream *stream, struct bytes fields, bool must_be_new,
                      struct error *err)
{
    auto_request struct file_request request = {0};
    __attribute__((cleanup(destination_free))) struct destination destination = {
        .folder = -1,
        .must_be_new = must_be_new,
        .staging = -1,
        .draft = NO_DRAFT,
        .mode = fields_integer(fields, FILE_MODE, KEEP_MODE),
        .in_place_flag = !must_be_new && fields_integer(fields, FILE_APPEND, false) ? O_APPEND : 0,
    };
    int64_t total = 0;
    struct bytes data;

    if (file_request_open(&request, stream, fields, err) < 0 ||
        find_destination(&request, &destination, err) < 0)
        return error_pass(err);
    int result = begin_draft(&request, &destination);
    if (result == 0 && file_request_accept(&request, err) < 0)
        return error_pass(err);

    while (result == 0) {
        int received = file_request_receive(&request, &data, err);
        if (received < 0)
            return received;
        if (!received)
            break;
        result = io_write_all(destination.draft.fd, data, FOREVER);
        total += (int64_t)data.len;
    }
    if (result == 0)
        result = attach_notes(destination.draft.fd, fields);
    if (result == 0 && request.durability != FILE_MAY_BE_LOST && !destination.in_place_flag)
        result = draft_write_out(&destination.draft);
    if (result == 0)
        result = commit(&destination);
    /* Close the file before replying, since a program cannot be run while it is open for
     * writing. */
    draft_discard(&destination.draft);
    if (result < 0)
        return path_error(err, result, "write", request.path);
    if (file_request_sync(&request, request.path, err) < 0 ||
        file_request_sync_parent(&request, request.path, err) < 0)
        return error_pass(err);
    return file_request_report(&request, 1, total, err);
}

int file_serve_write(struct stream *stream, struct bytes fields, struct error *err)
{
    return write_file(stream, fields, false, err);
}

int file_serve_create(struct stream *stream, struct bytes fields, struct error *err)
{
    return write_file(stream, fields, true, err);
}
