#include "guest/workspace_write.h"

#include <limits.h>
#include <linux/posix_acl.h>
#include <stdio.h>
#include <sys/xattr.h>

#include "guest/file_draft.h"
#include "guest/paths.h"
#include "guest/workspace_read.h"

#define SECOND_NS 1000000000LL
#define ACL_VERSION 2
#define ACL_ALL (ACL_READ | ACL_WRITE | ACL_EXECUTE)
#define FIRST_USER 1000

struct workspace_write {
    struct record record;
    char *path;
    const char *name;
    int folder;
    struct stat top;
    struct draft draft;
    struct buffer target; /* of a link */
    int failure;          /* a negative errno */
};

/* If the folder belongs to root, an ACL opens it to the image's first ordinary account too, with
 * all that root creates in it later. That lets `berth exec -u` work there. */
static void share_with_first_user(void)
{
    static const struct {
        uint32_t version;
        struct {
            uint16_t tag, permissions;
            uint32_t id;
        } entries[5];
    } acl = {ACL_VERSION,
             {{ACL_USER_OBJ, ACL_ALL, UINT32_MAX},
              {ACL_USER, ACL_ALL, FIRST_USER},
              {ACL_GROUP_OBJ, ACL_READ | ACL_EXECUTE, UINT32_MAX},
              {ACL_MASK, ACL_ALL, UINT32_MAX},
              {ACL_OTHER, ACL_READ | ACL_EXECUTE, UINT32_MAX}}};

    (void)setxattr(WORKSPACE_PATH, "system.posix_acl_access", &acl, sizeof(acl), 0);
    (void)setxattr(WORKSPACE_PATH, "system.posix_acl_default", &acl, sizeof(acl), 0);
}

int workspace_make(const struct account *owner, struct error *err)
{
    int result = file_make_folder(WORKSPACE_PATH, false);

    if (result < 0 || chown(WORKSPACE_PATH, owner->uid, owner->gid) < 0)
        return path_error(err, result < 0 ? result : errno, "make", WORKSPACE_PATH);
    if (owner->uid == 0)
        share_with_first_user();
    return 0;
}

/* Adds write permission for the group, since the group's bits limit what an ACL grants. Without an
 * ACL, the umask removes the bit again. */
static mode_t mode_of(const struct record *record)
{
    return (record->mode & 0777) | (record->mode & S_IRGRP ? S_IWGRP : 0);
}

struct workspace_write *workspace_write_begin(int top, const struct record *record)
{
    struct workspace_write *write = alloc_zeroed(sizeof(*write));

    *write = (struct workspace_write){*record, text_copy(record->path), .draft = NO_DRAFT};
    write->folder = top < 0 ? -ENOENT : workspace_open_parent(top, write->path, &write->name);
    if (write->folder < 0)
        write->failure = write->folder;
    else if (fstat(top, &write->top) < 0)
        write->failure = -errno;
    else if (record->type == RECORD_PUT && S_ISREG(record->mode))
        write->failure = draft_begin(&write->draft, write->folder, mode_of(record));
    return write;
}

void workspace_write_add(struct workspace_write *write, struct bytes piece)
{
    if (write->failure || !piece.len)
        return;
    if (write->draft.fd >= 0)
        write->failure = io_write_all(write->draft.fd, piece, FOREVER);
    else if (write->target.len + piece.len >= PATH_MAX)
        write->failure = -ENAMETOOLONG;
    else
        buffer_append(&write->target, piece);
}

static int give_away(const struct workspace_write *write, int folder, const char *name)
{
    return (write->top.st_uid || write->top.st_gid) &&
                   fchownat(folder, name, write->top.st_uid, write->top.st_gid,
                            AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0
               ? -errno
               : 0;
}

/* Sets the time of modification and names the file. That time is finer than the one that a write
 * sets, so any later write changes it. */
static int publish_file(struct workspace_write *write, bool replaces)
{
    struct record *record = &write->record;

    if (record->modified_ns <= 0)
        record->modified_ns = clock_wall_ns();

    const struct timespec times[] = {
        {.tv_nsec = UTIME_OMIT},
        {record->modified_ns / SECOND_NS, record->modified_ns % SECOND_NS}};
    int result = give_away(write, write->draft.fd, "");
    if (result < 0 || futimens(write->draft.fd, times) < 0)
        return result < 0 ? result : -errno;
    /* Only a file that replaces another is written out first. If a crash tears a new file, the next
     * push or pull learns that from the mark. */
    result = replaces ? draft_write_out(&write->draft) : 0;
    return result < 0 ? result : draft_publish(&write->draft, write->name);
}

static int publish_link(struct workspace_write *write)
{
    struct draft *draft = &write->draft;

    draft->folder = write->folder;
    draft_pick_name(draft->name);
    if (symlinkat(buffer_text(&write->target), write->folder, draft->name) < 0 ||
        renameat(write->folder, draft->name, write->folder, write->name) < 0)
        return -errno;
    return give_away(write, write->folder, write->name);
}

/* A folder's times change with its content, so they are not compared. */
static int carry_out(struct workspace_write *write)
{
    const struct record *record = &write->record;
    bool puts_folder = record->type == RECORD_PUT && S_ISDIR(record->mode);
    struct stat old = {0};

    if (fstatat(write->folder, write->name, &old, AT_SYMLINK_NOFOLLOW) < 0 && errno != ENOENT)
        return -errno;
    if (S_ISDIR(old.st_mode)) {
        if (puts_folder)
            return 0;
        /* A folder stays if the sandbox has added something to it. */
        if (unlinkat(write->folder, write->name, AT_REMOVEDIR) < 0)
            return record->type == RECORD_REMOVE && errno == ENOTEMPTY ? 0 : -errno;
    } else if (record->changed_ns != WORKSPACE_ANY_TIME &&
               record->changed_ns != workspace_entry_of(&old).changed_ns) {
        return -ESTALE;
    } else if (old.st_mode && (puts_folder || record->type == RECORD_REMOVE) &&
               unlinkat(write->folder, write->name, 0) < 0) {
        return -errno;
    }
    if (record->type == RECORD_REMOVE)
        return 0;
    if (puts_folder)
        return mkdirat(write->folder, write->name, mode_of(record) | S_IRWXU) < 0
                   ? -errno
                   : give_away(write, write->folder, write->name);
    return S_ISREG(record->mode) ? publish_file(write, old.st_mode) : publish_link(write);
}

struct record workspace_write_finish(struct workspace_write *write)
{
    int result = write->failure ? write->failure : carry_out(write);
    struct stat status = {0};

    if (result < 0 && !(write->record.type == RECORD_REMOVE && result == -ENOENT))
        return (struct record){RECORD_REFUSED, .mode = -result};
    if (write->record.type == RECORD_PUT)
        (void)fstatat(write->folder, write->name, &status, AT_SYMLINK_NOFOLLOW);

    struct record entry = workspace_entry_of(&status);
    /* Something has written to the file since it was put, so these times must not be recorded for
     * the content that was put. */
    if (S_ISREG(entry.mode) && entry.modified_ns != write->record.modified_ns)
        entry.changed_ns = 0;
    return entry;
}

void workspace_write_free(struct workspace_write *write)
{
    if (!write)
        return;
    draft_discard(&write->draft);
    close_fd(&write->folder);
    buffer_free(&write->target);
    free(write->path);
    free(write);
}
