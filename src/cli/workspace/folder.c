#include "cli/workspace/folder.h"

#include <limits.h>
#include <sys/file.h>
#include <sys/resource.h>

#include "cli/terminal/print.h"
#include "cli/terminal/signals.h"
#include "cli/workspace/listing.h"
#include "lib/base/uuid.h"
#include "lib/config/home.h"

#define LOCK_RETRY_MS 20
#define LOCK_NOTICE_MS 2000
#define SECOND_NS 1000000000LL
/* A file that changed this recently may change again without a new stamp. This is more than one
 * tick of any filesystem's clock. */
#define VOLATILE_NS (3 * SECOND_NS)

int folder_open_records(struct error *err)
{
    auto_fd int home = home_open(err);

    return home < 0 ? home : folder_make(home, "workspaces", 0700, err);
}

char *folder_state_name(const char *path)
{
    char digest[DIGEST_SIZE];

    digest_of(bytes_of_text(path), digest);
    return text_format("folders/%s", digest);
}

static int lock_state(struct folder *folder, enum folder_use use, struct error *err)
{
    auto_free char *name = folder_state_name(folder->path);
    struct stat status;

    for (int waited_ms = 0;; waited_ms += LOCK_RETRY_MS) {
        close_fd(&folder->state);
        folder->state = folder_make(folder->records, name, 0700, err);
        if (folder->state < 0)
            return error_pass(err);

        bool is_locked =
            flock(folder->state, (use == FOLDER_SHARED ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0;
        if (!is_locked && errno != EWOULDBLOCK)
            return error_set(err, errno, "lock berth's records of %s", folder->path);
        /* Whoever held the lock may have removed the folder. */
        if (is_locked && fstat(folder->state, &status) == 0 && status.st_nlink)
            return 0;
        if (use == FOLDER_IF_UNUSED ||
            (folder->lock_timeout_ms && waited_ms >= folder->lock_timeout_ms))
            return error_say(err, EBUSY, "another berth is at work on %s", folder->path);
        if (waited_ms == LOCK_NOTICE_MS)
            print_notice("waiting for another berth that is at work on %s", folder->path);
        if (signals_sleep(LOCK_RETRY_MS, err) < 0)
            return error_pass(err);
    }
}

/* Each repository, and each set of earlier ignore rules, keeps some descriptors open. */
static void allow_more_descriptors(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

int folder_attach(struct folder *folder, const char *path, enum folder_use use, struct error *err)
{
    auto_free char *scratch = text_format("tmp/%s", uuid_new().text);

    allow_more_descriptors();
    folder->path = text_copy(path);
    folder->records = folder_open_records(err);
    if (folder->records < 0 || lock_state(folder, use, err) < 0 ||
        (use != FOLDER_SHARED && tree_remove(folder->state, "tmp", err) < 0) ||
        (folder->objects = folder_make(folder->state, "objects", 0700, err)) < 0 ||
        (folder->scratch = folder_make(folder->state, scratch, 0700, err)) < 0)
        return error_pass(err);
    folder->objects_path = text_format("/proc/%d/fd/%d", getpid(), folder->objects);
    folder->scratch_path = text_format("/proc/%d/fd/%d/%s", getpid(), folder->state, scratch);
    folder->top = folder_open(AT_FDCWD, path, err);
    return folder->top < 0 && folder->top != -ENOENT ? error_pass(err) : 0;
}

void folder_close(struct folder *folder)
{
    struct error ignored;

    if (folder->has_stamps && folder->has_read)
        stamps_save(folder->state, "stamps", &folder->table, false);
    if (folder->scratch_path)
        (void)tree_remove(AT_FDCWD, folder->scratch_path, &ignored);
    path_table_free(&folder->table);
    free(folder->path);
    free(folder->objects_path);
    free(folder->scratch_path);
    close_fd(&folder->top);
    close_fd(&folder->records);
    close_fd(&folder->objects);
    close_fd(&folder->scratch);
    close_fd(&folder->state);
}

void folder_load_stamps(struct folder *folder)
{
    folder->has_stamps = true;
    (void)stamps_load(folder->state, "stamps", &folder->table, false);
}

int folder_require(const struct folder *folder, struct error *err)
{
    return folder->top >= 0 ? 0
                            : error_say(err, ENOENT,
                                        "%s is gone; put it back, or copy from the sandbox with "
                                        "`berth cp`",
                                        folder->path);
}

static struct stamp stamp_of(const struct stat *status)
{
    return (struct stamp){
        status->st_size,
        (int64_t)((uint64_t)status->st_mtim.tv_sec * SECOND_NS + status->st_mtim.tv_nsec),
        (int64_t)((uint64_t)status->st_ctim.tv_sec * SECOND_NS + status->st_ctim.tv_nsec)};
}

static int open_regular(int parent, const char *path, struct error *err)
{
    auto_fd int fd = openat(parent, path_last_name(path),
                            O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(err, errno, "read %.300s", path);
    return S_ISREG(status.st_mode) ? take_fd(&fd)
                                   : error_say(err, EISDIR, "%.300s is no file", path);
}

int folder_open_file(int top, const char *path, struct error *err)
{
    const char *name;
    auto_fd int parent = workspace_open_parent(top, path, &name);

    return parent < 0 ? error_set(err, parent, "read %.300s", path)
                      : open_regular(parent, path, err);
}

static int read_content(struct folder *folder, const char *path, int parent, enum storing storing,
                        struct version *version, struct error *err)
{
    if (version->kind == KIND_LINK) {
        auto_free char *target = alloc_zeroed(PATH_MAX + 1);

        if (readlinkat(parent, path_last_name(path), target, PATH_MAX) < 0)
            return error_set(err, errno, "read %.300s", path);
        return objects_add(folder->objects, bytes_of_text(target), storing, version, err);
    }
    auto_fd int fd = open_regular(parent, path, err);
    if (fd < 0)
        return error_pass(err);
    return objects_add_file(folder->objects, fd, storing, version, err) < 0
               ? error_wrap(err, "%.300s", path)
               : 0;
}

int folder_observe(struct folder *folder, struct row *row, int parent, const struct stat *status,
                   struct error *err)
{
    struct side *side = &row->host;

    side_observe(side, status->st_mode, stamp_of(status));
    if (!version_is_unread(&side->version))
        return 0;
    side->is_volatile = side->stamp.changed_ns > clock_wall_ns() - VOLATILE_NS;
    folder->has_read |= !side->is_volatile;

    int result = read_content(folder, row->path, parent, STORE_IF_SMALL, &side->version, err);
    if (result != -ENOENT)
        return result;
    side_observe(side, 0, (struct stamp){0});
    return 0;
}

int folder_look(struct folder *folder, struct row *row, struct error *err)
{
    struct stat status = {0};
    const char *name;

    if (row->host.is_current)
        return 0;
    auto_fd int parent =
        folder->top < 0 ? -ENOENT : workspace_open_parent(folder->top, row->path, &name);
    int found = parent < 0                                                 ? parent
                : fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 ? 0
                                                                           : -errno;
    if (found < 0 && found != -ENOENT && found != -ENOTDIR && found != -ELOOP)
        return error_set(err, found, "look up %.300s", row->path);
    return folder_observe(folder, row, parent, &status, err);
}

static int changed_meanwhile(const struct row *row, struct error *err)
{
    return error_say(err, ESTALE, "%.300s has changed here meanwhile; try again", row->path);
}

int folder_check_unchanged(const struct row *row, int parent, struct error *err)
{
    struct stat status = {0};

    if (fstatat(parent, path_last_name(row->path), &status, AT_SYMLINK_NOFOLLOW) < 0 &&
        errno != ENOENT)
        return error_set(err, errno, "look up %.300s", row->path);

    /* Replacing another link to the same file changes this one's changed_ns too. */
    struct stamp stamp = stamp_of(&status);
    stamp.changed_ns = row->host.stamp.changed_ns;
    return status.st_mode == row->host.mode &&
                   (S_ISDIR(status.st_mode) || stamp_equal(&stamp, &row->host.stamp))
               ? 0
               : changed_meanwhile(row, err);
}

int folder_store(struct folder *folder, const struct row *row, enum storing storing,
                 struct error *err)
{
    struct version found = row->host.version;
    const char *name;

    if (!version_has_content(&found) || (storing == STORE_IF_SMALL && found.size > MERGE_LIMIT) ||
        (storing != STORE_AFRESH && objects_has(folder->objects, &found)))
        return 0;
    auto_fd int parent = workspace_open_parent(folder->top, row->path, &name);
    if (parent < 0)
        return changed_meanwhile(row, err);
    if (read_content(folder, row->path, parent, storing, &found, err) < 0)
        return error_pass(err);
    return version_equal(&found, &row->host.version) ? 0 : changed_meanwhile(row, err);
}

static int walk(int parent, const char *path, folder_visitor *visit, void *context,
                struct error *err)
{
    auto_dir DIR *listing = folder_list(parent, *path ? path_last_name(path) : ".");
    struct stat status;

    if (!listing)
        return errno == ENOENT ? 0 : error_set(err, errno, "list %.300s", *path ? path : ".");
    for (const char *name; (errno = 0, name = folder_next(listing));) {
        auto_free char *inner = text_format("%s%s%s", path, *path ? "/" : "", name);

        if (fstatat(dirfd(listing), name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
            if (errno == ENOENT)
                continue;
            return error_set(err, errno, "look up %.300s", inner);
        }
        if (!workspace_path_is_plain(inner))
            return error_say(err, ENAMETOOLONG,
                             "%.300s is over %d bytes long or %d folders deep; --exclude leaves "
                             "a folder out",
                             inner, WORKSPACE_PATH_LIMIT, WORKSPACE_DEPTH_LIMIT);
        int enters = visit(context, inner, dirfd(listing), &status, err);
        if (enters < 0 || signals_check(err) < 0 ||
            (enters && S_ISDIR(status.st_mode) &&
             walk(dirfd(listing), inner, visit, context, err) < 0))
            return error_pass(err);
    }
    /* A listing that broke off must not pass for deletions. */
    return errno && errno != ENOENT ? error_set(err, errno, "list %.300s", *path ? path : ".") : 0;
}

int folder_walk(int top, const char *path, folder_visitor *visit, void *context, struct error *err)
{
    const char *name;
    auto_fd int parent = workspace_open_parent(top, path, &name);

    return parent < 0 ? error_set(err, parent, "list %.300s", path)
                      : walk(parent, path, visit, context, err);
}
