#include "guest/file_request.h"

#include <libgen.h>
#include <limits.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/syscall.h>

#include "guest/file_entry.h"
#include "guest/paths.h"
#include "protocol/reasons.h"

/* The raw system calls change only this thread, whereas libc's wrappers change every thread. An
 * effective uid other than 0 also clears the effective capabilities. The real uid stays 0, so the
 * thread can get them back. */
static bool set_credentials(uid_t uid, gid_t gid, const gid_t *groups, size_t group_count)
{
    return syscall(SYS_setresuid, -1, 0, -1) == 0 &&
           syscall(SYS_setgroups, group_count, groups) == 0 &&
           syscall(SYS_setresgid, -1, gid, -1) == 0 && syscall(SYS_setresuid, -1, uid, -1) == 0;
}

/* The thread's real and saved uid are still root, so its capabilities are still permitted. */
static bool regain_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    if (syscall(SYS_capget, &header, sets) < 0)
        return false;
    sets[0].effective = sets[0].permitted;
    return syscall(SYS_capset, &header, sets) == 0;
}

int file_request_path(const struct file_request *request, enum file_tag tag, char **ret,
                      struct error *err)
{
    auto_free char *given = fields_text(request->fields, tag);
    auto_buffer struct buffer path = {0};

    if (!given || !*given)
        return error_refuse(err, EINVAL, REASON_GUEST_PATH,
                            "a path must not be empty or hold a NUL");

    if (*given != '/')
        path_append_steps(&path, request->account.home);
    path_append_steps(&path, given);
    if (path.len >= PATH_MAX)
        return path_error(err, ENAMETOOLONG, "use", given);
    *ret = text_copy(path.len ? buffer_text(&path) : "/");
    return 0;
}

bool file_request_names_folder(const struct file_request *request)
{
    auto_free char *given = fields_text(request->fields, FILE_PATH);
    const char *slash = strrchr(given, '/');
    const char *last = slash ? slash + 1 : given;

    return !*last || text_equal(last, ".") || text_equal(last, "..");
}

static bool is_mount_point(int folder)
{
    struct stat own, above;

    return fstat(folder, &own) == 0 && fstatat(folder, "..", &above, 0) == 0 &&
           own.st_dev != above.st_dev;
}

static bool enter_root(int root)
{
    return fchdir(root) == 0 && chroot(".") == 0;
}

/* If the request names a root, this gives the thread that root, so that no path or link can lead
 * out of it. */
static int confine(struct file_request *request, struct error *err)
{
    auto_free char *path = fields_text(request->fields, FILE_ROOT);

    if (!path)
        return 0;

    auto_fd int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0 || !is_mount_point(root))
        return error_refuse(err, EBUSY, REASON_GUEST_PATH, "nothing is mounted at %.*s any more",
                            SHOWN_PATH_LENGTH, path);

    auto_fd int outer = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (outer < 0 || unshare(CLONE_FS) < 0)
        return error_set(err, errno, "give a thread its own root");
    request->outer_root = take_fd(&outer);
    request->is_confined = true;
    return enter_root(root) ? 0 : path_error(err, errno, "enter", path);
}

int file_request_open(struct file_request *request, struct stream *stream, struct bytes fields,
                      struct error *err)
{
    auto_free char *user = fields_text(fields, FILE_USER);
    struct account *account = &request->account;
    struct bytes named;

    request->stream = stream;
    request->fields = fields;
    request->durability = fields_integer(fields, FILE_DURABILITY, FILE_MAY_BE_LOST);
    if (!user && fields_next(&fields, FILE_USER, &named))
        return error_refuse(err, EINVAL, REASON_UNKNOWN_USER, "a user's name cannot hold a NUL");
    if (account_find(user, account, err) < 0 || confine(request, err) < 0 ||
        file_request_path(request, FILE_PATH, &request->path, err) < 0)
        return error_pass(err);

    request->has_switched_user = account->uid != geteuid() || account->gid != getegid();
    if (request->has_switched_user &&
        !set_credentials(account->uid, account->gid, account->groups, account->group_count))
        return error_set(err, errno, "act as %s", account->name);
    if (fields_integer(request->fields, FILE_PRIVILEGED, false) &&
        !file_request_gain_privilege(request))
        return error_set(err, errno, "act for %s", account->name);
    return 0;
}

void file_request_close(struct file_request *request)
{
    /* This thread will serve other requests, so it must become root again even if memory is
     * short. */
    while (request->has_switched_user && !set_credentials(0, 0, NULL, 0) && errno == ENOMEM)
        clock_sleep_ms(10);
    while (request->is_confined && !enter_root(request->outer_root) && errno == ENOMEM)
        clock_sleep_ms(10);
    if (request->is_confined)
        close_fd(&request->outer_root);
    account_free(&request->account);
    free(request->path);
    buffer_free(&request->message);
}

bool file_request_gain_privilege(const struct file_request *request)
{
    return !request->has_switched_user || regain_capabilities();
}

int file_request_sync(struct file_request *request, const char *path, struct error *err)
{
    if (request->durability != FILE_KEPT)
        return 0;

    /* Syncing needs a descriptor, and the user may have the right to write a path but not to read
     * it. */
    (void)file_request_gain_privilege(request);
    auto_fd int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    /* If the path has gone or does not open, the keeper will sync everything instead. */
    request->is_synced = fd >= 0;
    if (fd < 0)
        request->durability = FILE_WHOLE_OR_LOST;
    /* Files of /proc and /sys cannot be synced. */
    return fd >= 0 && fsync(fd) < 0 && errno != EINVAL ? path_error(err, errno, "sync", path) : 0;
}

int file_request_sync_parent(struct file_request *request, const char *path, struct error *err)
{
    auto_free char *copy = text_copy(path);

    return file_request_sync(request, dirname(copy), err);
}

int file_request_confirm(struct file_request *request, struct error *err)
{
    auto_buffer struct buffer reply = {0};

    fields_add_integer(&reply, FILE_SYNCED, request->is_synced);
    return stream_reply(request->stream, buffer_bytes(&reply), err);
}

int file_request_announce(struct file_request *request, const struct stat *status,
                          struct error *err)
{
    auto_buffer struct buffer reply = {0};

    file_entry_add(&reply, request->path, status, NULL, false);
    return stream_send(request->stream, MESSAGE_FIELDS, buffer_bytes(&reply), FOREVER, err);
}

int file_request_accept(struct file_request *request, struct error *err)
{
    return stream_send(request->stream, MESSAGE_FIELDS, bytes_of(NULL, 0), FOREVER, err);
}

int file_request_receive(void *context, struct bytes *ret, struct error *err)
{
    struct file_request *request = context;
    int type = stream_receive(request->stream, &request->message, FOREVER, err);

    if (type < 0)
        return type;
    *ret = buffer_bytes(&request->message);
    if (type == MESSAGE_FIELDS)
        return error_say(err, EPROTO, "received fields in place of data");
    return type == MESSAGE_DATA;
}

int file_request_send(struct file_request *request, struct bytes data, struct error *err)
{
    struct bytes chunk;

    while (data.len && bytes_take(&data, min_size(data.len, LINK_CHUNK), &chunk)) {
        if (stream_send(request->stream, MESSAGE_DATA, chunk, FOREVER, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int file_request_send_end(struct file_request *request, struct error *err)
{
    return stream_send(request->stream, MESSAGE_END, bytes_of(NULL, 0), FOREVER, err);
}

int file_request_report(struct file_request *request, int64_t files, int64_t bytes,
                        struct error *err)
{
    auto_buffer struct buffer reply = {0};

    fields_add_integer(&reply, FILE_FILES_WRITTEN, files);
    fields_add_integer(&reply, FILE_BYTES_WRITTEN, bytes);
    fields_add_integer(&reply, FILE_SYNCED, request->is_synced);
    return stream_reply(request->stream, buffer_bytes(&reply), err);
}
