#include "guest/file_entry.h"
#include "protocol/link/fields.h"
#include "protocol/link/file_ops.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/xattr.h>

#define ACCOUNT_ROOM (16 * KIB)

static int64_t to_milliseconds(struct timespec time)
{
    const int64_t limit = INT64_MAX / 1000 - 1;

    if (time.tv_sec > limit || time.tv_sec < -limit)
        return 0;
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static void add_names(struct buffer *entry, const struct stat *status)
{
    auto_free char *room = alloc_resize(NULL, 1, ACCOUNT_ROOM);
    struct passwd account, *owner = NULL;
    struct group stored, *group = NULL;

    if (getpwuid_r(status->st_uid, &account, room, ACCOUNT_ROOM, &owner) == 0 && owner)
        fields_add_text(entry, ENTRY_OWNER, owner->pw_name);
    if (getgrgid_r(status->st_gid, &stored, room, ACCOUNT_ROOM, &group) == 0 && group)
        fields_add_text(entry, ENTRY_GROUP, group->gr_name);
}

static void add_notes(struct buffer *entry, const char *path)
{
    auto_free char *names = alloc_zeroed(2 * (size_t)NOTES_LIMIT + 1);
    char *value = names + NOTES_LIMIT;
    ssize_t length = listxattr(path, names, NOTES_LIMIT);

    for (const char *name = names; length > 0 && name < names + length; name += strlen(name) + 1) {
        ssize_t size =
            text_starts_with(name, NOTE_PREFIX) ? getxattr(path, name, value, NOTES_LIMIT) : -1;
        auto_free char *note =
            size < 0 ? NULL : text_format("%s=%.*s", name + strlen(NOTE_PREFIX), (int)size, value);

        if (note && entry->len < 4 * (size_t)NOTES_LIMIT)
            fields_add_text(entry, ENTRY_NOTE, note);
    }
}

static void add_details(struct buffer *entry, const char *path, const struct stat *status)
{
    auto_free char *final_path = S_ISLNK(status->st_mode) ? realpath(path, NULL) : NULL;
    struct stat final;

    add_names(entry, status);
    add_notes(entry, path);
    if (final_path && stat(final_path, &final) == 0) {
        fields_add_text(entry, ENTRY_FINAL_PATH, final_path);
        fields_add_integer(entry, ENTRY_FINAL_MODE, final.st_mode);
    }
}

void file_entry_add(struct buffer *fields, const char *path, const struct stat *status,
                    const char *target, bool is_detailed)
{
    auto_buffer struct buffer entry = {0};

    fields_add_text(&entry, ENTRY_PATH, path);
    fields_add_integer(&entry, ENTRY_MODE, status->st_mode);
    fields_add_integer(&entry, ENTRY_SIZE, status->st_size);
    fields_add_integer(&entry, ENTRY_MODIFIED_MS, to_milliseconds(status->st_mtim));
    fields_add_integer(&entry, ENTRY_UID, status->st_uid);
    fields_add_integer(&entry, ENTRY_GID, status->st_gid);
    fields_add_integer(&entry, ENTRY_LINKS, (int64_t)status->st_nlink);
    if (target)
        fields_add_text(&entry, ENTRY_TARGET, target);
    if (is_detailed)
        add_details(&entry, path, status);
    fields_add(fields, FILE_ENTRY, buffer_bytes(&entry));
}
