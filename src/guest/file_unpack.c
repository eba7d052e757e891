#include "guest/file_unpack.h"

#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "guest/file_draft.h"
#include "guest/file_request.h"
#include "guest/paths.h"
#include "lib/tar/tar.h"
#include "protocol/reasons.h"

/* The most memory that the names of one archive's new folders may take. */
#define NEW_FOLDERS_LIMIT (32 * MIB)
#define RESOLVE_ATTEMPTS 100
/* A batch holds a descriptor for each of its files, and takes disk space beside the files that it
 * will replace. */
#define BATCH_FILES 2048
#define BATCH_BYTES (64 * MIB)

/* A folder that the archive has made. It gets its mode and time last, since a mode could forbid
 * adding entries, and each entry would change the time. */
struct new_folder {
    struct new_folder *earlier;
    mode_t mode;
    int64_t modified_s;
    char path[];
};

/* A file or a hard link that gets its name once its batch's content is on the drive. */
struct unnamed {
    char *path;
    char *link_target; /* or NULL */
    struct draft draft;
    bool owns_folder; /* the last item that shares the draft's folder closes it */
};

struct batch {
    struct unnamed items[BATCH_FILES];
    size_t count;
    int64_t bytes;
    dev_t device;
    bool has_current_folder; /* no path can have moved since the last item */
};

struct unpacker {
    struct file_request *request;
    int top;
    struct tar_reader reader;
    struct new_folder *new_folders;
    size_t new_folders_size;
    int64_t files;
    int64_t bytes;
    bool keeps_owners;
    struct account owner; /* of every entry, if its name is set */
    struct batch *batch;
};

/* A folder's descriptor or a negative errno, which is EXDEV for a path that leads outside. */
static int open_beneath(const struct unpacker *unpacker, const char *path, int flags)
{
    bool is_root = text_equal(unpacker->request->path, "/");
    struct open_how how = {.flags = flags | O_DIRECTORY | O_CLOEXEC,
                           .resolve = (is_root ? RESOLVE_IN_ROOT : RESOLVE_BENEATH) |
                                      RESOLVE_NO_MAGICLINKS};
    long fd = -1;

    /* The kernel fails a lookup through ".." with EAGAIN if anything at all is renamed at that
     * instant. */
    errno = EAGAIN;
    for (int i = 0; fd < 0 && errno == EAGAIN && i < RESOLVE_ATTEMPTS; i++)
        fd = syscall(SYS_openat2, unpacker->top, *path ? path : ".", &how, sizeof(how));
    return fd < 0 ? -errno : (int)fd;
}

static const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

static int open_parent(const struct unpacker *unpacker, const char *path)
{
    auto_free char *parent = bytes_to_text(bytes_of(path, last_name(path) - path));

    return open_beneath(unpacker, parent, O_PATH);
}

/* Sets the owner. entry is NULL for a folder that the archive only implies. An empty name means the
 * descriptor itself. */
static int set_owner(const struct unpacker *unpacker, int folder, const char *name,
                     const struct tar_entry *entry)
{
    const struct account *owner = &unpacker->owner;

    if (!owner->name && !(unpacker->keeps_owners && entry))
        return 0;
    return fchownat(folder, name, owner->name ? owner->uid : (uid_t)entry->uid,
                    owner->name ? owner->gid : (gid_t)entry->gid,
                    AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0
               ? -errno
               : 0;
}

/* An archive need not have entries for its folders. */
static int make_parent(const struct unpacker *unpacker, const char *path)
{
    int parent = open_parent(unpacker, path);

    if (parent != -ENOENT)
        return parent;
    for (const char *end = path; (end = strchr(end, '/')); end++) {
        auto_free char *step = bytes_to_text(bytes_of(path, end - path));
        auto_fd int above = open_parent(unpacker, step);

        if (above < 0)
            return above;
        int result = mkdirat(above, last_name(step), 0777) < 0
                         ? -errno
                         : set_owner(unpacker, above, last_name(step), NULL);
        if (result < 0 && result != -EEXIST)
            return result;
    }
    return open_parent(unpacker, path);
}

/* The entry will belong to the request's user. A set-id bit that was meant for another owner would
 * let anyone act as this user, so it is dropped. */
static mode_t mode_of(const struct unpacker *unpacker, const struct tar_entry *entry)
{
    const struct account *account = &unpacker->request->account;
    mode_t mode = entry->mode & 07777;

    if (unpacker->keeps_owners)
        return mode;
    if (entry->uid != account->uid)
        mode &= ~S_ISUID;
    if (entry->gid != account->gid && entry->type != TAR_FOLDER)
        mode &= ~S_ISGID;
    return mode;
}

static int set_mode_and_time(int fd, mode_t mode, int64_t modified_s)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {modified_s}};

    return fchmod(fd, mode) < 0 || futimens(fd, times) < 0 ? -errno : 0;
}

/* A folder that exists keeps its mode and time. */
static int make_folder(struct unpacker *unpacker, int parent, const char *path,
                       const struct tar_entry *entry)
{
    size_t size = sizeof(struct new_folder) + strlen(path) + 1;

    if (mkdirat(parent, last_name(path), (entry->mode & 0777) | S_IRWXU) < 0) {
        auto_fd int existing = errno == EEXIST ? open_beneath(unpacker, path, O_PATH) : -errno;
        return existing < 0 ? existing : 0;
    }
    unpacker->new_folders_size += size;
    if (unpacker->new_folders_size > NEW_FOLDERS_LIMIT)
        return -E2BIG;

    struct new_folder *folder = alloc_zeroed(size);
    folder->earlier = unpacker->new_folders;
    folder->mode = mode_of(unpacker, entry);
    folder->modified_s = entry->modified_s;
    memcpy(folder->path, path, strlen(path) + 1);
    unpacker->new_folders = folder;
    return set_owner(unpacker, parent, last_name(path), entry);
}

static int finish_folders(struct unpacker *unpacker)
{
    int failure = 0;

    while (unpacker->new_folders) {
        auto_free struct new_folder *folder = unpacker->new_folders;
        auto_fd int fd = open_beneath(unpacker, folder->path, O_RDONLY | O_NOFOLLOW);
        int result = fd < 0 ? fd : set_mode_and_time(fd, folder->mode, folder->modified_s);

        failure = failure ? failure : result;
        unpacker->new_folders = folder->earlier;
    }
    return failure;
}

static int make_hard_link(const struct unpacker *unpacker, int parent, const char *name,
                          const char *target)
{
    auto_free char *path = tar_confine(target);
    auto_fd int source = path ? open_parent(unpacker, path) : -EXDEV;

    if (source < 0)
        return source;
    return linkat(source, last_name(path), parent, name, 0) < 0 ? -errno : 0;
}

static int make_special(const struct unpacker *unpacker, int parent, const char *name,
                        const struct tar_entry *entry)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {entry->modified_s}};
    mode_t type = entry->type == TAR_FIFO           ? S_IFIFO
                  : entry->type == TAR_BLOCK_DEVICE ? S_IFBLK
                                                    : S_IFCHR;

    if (entry->type == TAR_HARD_LINK)
        return make_hard_link(unpacker, parent, name, entry->target);
    int made = entry->type == TAR_SYMLINK
                   ? symlinkat(entry->target, parent, name)
                   : mknodat(parent, name, type | (entry->mode & 0777),
                             makedev(entry->device_major, entry->device_minor));
    return made < 0 || utimensat(parent, name, times, AT_SYMLINK_NOFOLLOW) < 0
               ? -errno
               : set_owner(unpacker, parent, name, entry);
}

static int put_special(const struct unpacker *unpacker, int parent, const char *name,
                       const struct tar_entry *entry)
{
    char interim[DRAFT_NAME_SIZE];
    int result = make_special(unpacker, parent, name, entry);

    if (result != -EEXIST)
        return result;
    draft_pick_name(interim);
    result = make_special(unpacker, parent, interim, entry);
    if (result == 0 && renameat(parent, interim, parent, name) < 0)
        result = -errno;
    /* The interim name is removed after a success too, since renaming a file onto a hard link to
     * itself does nothing. */
    (void)unlinkat(parent, interim, 0);
    return result;
}

static int entry_error(const char *path, int code, struct error *err)
{
    if (code != -EXDEV)
        return path_error(err, code, "unpack", path);
    return error_refuse(err, EINVAL, REASON_GUEST_PATH,
                        "an entry of the archive leads outside the folder: %s", path);
}

/* A malformed archive is the caller's fault, like a bad path, so it gets the same reason. */
static int archive_error(struct error *err)
{
    if (err->code == EINVAL)
        error_set_reason(err, REASON_GUEST_PATH);
    return error_pass(err);
}

static int name_item(const struct unpacker *unpacker, struct unnamed *item)
{
    const struct tar_entry link = {.type = TAR_HARD_LINK, .target = item->link_target};

    return item->link_target
               ? put_special(unpacker, item->draft.folder, last_name(item->path), &link)
               : draft_publish(&item->draft, last_name(item->path));
}

/* Syncs the content of all the batch's files at once, and then gives them their names in order. */
static int finish_batch(struct unpacker *unpacker, struct error *err)
{
    struct batch *batch = unpacker->batch;
    bool needs_sync = unpacker->request->durability != FILE_MAY_BE_LOST;
    int result = 0;

    for (struct unnamed *item = batch->items; item < batch->items + batch->count; item++) {
        if (needs_sync && item->draft.fd >= 0) {
            needs_sync = false;
            if (result == 0 && syncfs(item->draft.fd) < 0)
                result = entry_error(item->path, -errno, err);
        }
        int named = result < 0 ? 0 : name_item(unpacker, item);
        if (named < 0)
            result = entry_error(item->path, named, err);
        draft_discard(&item->draft);
        if (item->owns_folder)
            close_fd(&item->draft.folder);
        free(item->path);
        free(item->link_target);
    }
    batch->count = 0;
    batch->bytes = 0;
    return result;
}

static bool is_in_batch(const struct batch *batch, const char *path)
{
    for (size_t i = 0; i < batch->count; i++) {
        if (text_equal(batch->items[i].path, path))
            return true;
    }
    return false;
}

static bool are_siblings(const char *one, const char *other)
{
    size_t length = last_name(one) - one;

    return other + length == last_name(other) && strncmp(one, other, length) == 0;
}

/* Adds an item, with its folder open. */
static int begin_item(struct unpacker *unpacker, const char *path, struct unnamed **ret,
                      struct error *err)
{
    struct batch *batch = unpacker->batch;
    struct unnamed *last = batch->count ? &batch->items[batch->count - 1] : NULL;
    struct stat status;
    int folder;

    if (last && batch->has_current_folder && are_siblings(last->path, path)) {
        last->owns_folder = false;
        folder = last->draft.folder;
    } else {
        auto_fd int parent = make_parent(unpacker, path);

        if (parent < 0 || fstat(parent, &status) < 0)
            return entry_error(path, parent < 0 ? parent : -errno, err);
        /* One sync covers only one filesystem, so a file on another one starts a new batch. */
        if (status.st_dev != batch->device && finish_batch(unpacker, err) < 0)
            return error_pass(err);
        batch->device = status.st_dev;
        folder = take_fd(&parent);
    }
    batch->has_current_folder = true;
    *ret = &batch->items[batch->count++];
    **ret = (struct unnamed){text_copy(path), NULL, {.folder = folder, .fd = -1}, true};
    return 0;
}

static void drop_last_item(struct batch *batch)
{
    struct unnamed *item = &batch->items[--batch->count];

    draft_discard(&item->draft);
    if (batch->count && !item[-1].owns_folder)
        item[-1].owns_folder = true;
    else
        close_fd(&item->draft.folder);
    free(item->path);
}

static int fill_file(struct unpacker *unpacker, struct draft *draft, const struct tar_entry *entry,
                     struct error *err)
{
    int result = draft_begin(draft, draft->folder, 0600);
    struct bytes data;

    for (int got; result == 0 && (got = tar_read(&unpacker->reader, &data, err));) {
        if (got < 0)
            return archive_error(err);
        result = io_write_all(draft->fd, data, FOREVER);
    }
    if (result == 0)
        result = set_owner(unpacker, draft->fd, "", entry);
    if (result == 0)
        result = set_mode_and_time(draft->fd, mode_of(unpacker, entry), entry->modified_s);
    return result < 0 ? entry_error(entry->path, result, err) : 0;
}

static int add_to_batch(struct unpacker *unpacker, const char *path, const struct tar_entry *entry,
                        struct error *err)
{
    struct batch *batch = unpacker->batch;
    struct unnamed *item = NULL;

    if (begin_item(unpacker, path, &item, err) < 0)
        return error_pass(err);
    if (entry->type == TAR_HARD_LINK) {
        item->link_target = text_copy(entry->target);
    } else if (fill_file(unpacker, &item->draft, entry, err) < 0) {
        drop_last_item(batch);
        return error_pass(err);
    } else {
        unpacker->bytes += entry->size;
        batch->bytes += entry->size;
    }
    return batch->count == BATCH_FILES || batch->bytes >= BATCH_BYTES ||
                   unpacker->request->durability == FILE_MAY_BE_LOST
               ? finish_batch(unpacker, err)
               : 0;
}

static int put_entry(struct unpacker *unpacker, const struct tar_entry *entry, struct error *err)
{
    auto_free char *path = tar_confine(entry->path);

    if (!path)
        return entry_error(entry->path, -EXDEV, err);
    if (!*path)
        return entry->type == TAR_FOLDER ? 0 : entry_error(entry->path, -EISDIR, err);
    unpacker->files += entry->type != TAR_FOLDER;
    if (entry->type == TAR_FILE || entry->type == TAR_HARD_LINK)
        return add_to_batch(unpacker, path, entry, err);

    /* Later paths may lead through this entry, so it is made now and not with the batch. If the
     * batch has a file of the same name, that is finished first, so that this later entry wins. */
    unpacker->batch->has_current_folder = false;
    if (entry->type != TAR_FOLDER && is_in_batch(unpacker->batch, path) &&
        finish_batch(unpacker, err) < 0)
        return error_pass(err);

    auto_fd int parent = make_parent(unpacker, path);
    int result = parent < 0 ? parent
                 : entry->type == TAR_FOLDER
                     ? make_folder(unpacker, parent, path, entry)
                     : put_special(unpacker, parent, last_name(path), entry);
    return result < 0 ? entry_error(entry->path, result, err) : 0;
}

static int put_entries(struct unpacker *unpacker, struct error *err)
{
    struct tar_entry entry;
    struct bytes trailing;
    int result;

    while ((result = tar_next(&unpacker->reader, &entry, err)) > 0) {
        if (put_entry(unpacker, &entry, err) < 0)
            return error_pass(err);
    }
    if (result < 0)
        return archive_error(err);
    while ((result = file_request_receive(unpacker->request, &trailing, err)) > 0)
        continue;
    return result;
}

int file_serve_unpack(struct stream *stream, struct bytes fields, struct error *err)
{
    auto_request struct file_request request = {0};
    auto_free char *owner_name = fields_text(fields, FILE_OWNER);
    auto_account struct account owner = {0};

    if (file_request_open(&request, stream, fields, err) < 0)
        return error_pass(err);
    int result = file_make_folder(request.path, true);
    auto_fd int top = result < 0 ? -1 : open(request.path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        return path_error(err,
                          result == -EEXIST ? ENOTDIR
                          : result          ? result
                                            : errno,
                          "unpack in", request.path);
    if ((owner_name && account_find(owner_name, &owner, err) < 0) ||
        file_request_accept(&request, err) < 0)
        return error_pass(err);

    auto_free struct batch *batch = alloc_zeroed(sizeof(*batch));
    struct unpacker unpacker = {&request,
                                top,
                                {.more = file_request_receive, .context = &request},
                                .keeps_owners = fields_integer(fields, FILE_KEEP_OWNERS, false),
                                .owner = owner,
                                .batch = batch};
    result = put_entries(&unpacker, err);
    /* The entries in the last batch came before any entry that failed above, so their failure is
     * reported first. */
    if (finish_batch(&unpacker, err) < 0)
        result = error_pass(err);
    int finished = finish_folders(&unpacker);
    tar_reader_free(&unpacker.reader);
    if (result == 0 && finished < 0)
        return path_error(err, finished, "set the modes of the folders in", request.path);
    return result < 0 ? result : file_request_report(&request, unpacker.files, unpacker.bytes, err);
}
