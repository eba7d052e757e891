#include "keeper/worker/file_messages.h"

#include <limits.h>

#include "keeper/worker/guest_text.h"
#include "protocol/link/file_ops.h"

static int add_text(struct buffer *request, enum file_tag tag, const char *name, const char *text,
                    struct error *err)
{
    if (text && strlen(text) >= PATH_MAX)
        return error_refuse(err, ENAMETOOLONG, REASON_GUEST_PATH,
                            "%s is over the limit of %d bytes", name, PATH_MAX - 1);
    if (text)
        fields_add_text(request, tag, text);
    return 0;
}

static int add_number(struct buffer *request, enum file_tag tag, const char *name,
                      struct optional_integer number, struct error *err)
{
    if (integer_or(number, 0) < 0)
        return error_say(err, EINVAL, "%s must not be negative", name);
    if (number.is_set)
        fields_add_integer(request, tag, number.value);
    return 0;
}

static void add_flag(struct buffer *request, enum file_tag tag, bool flag)
{
    if (flag)
        fields_add_integer(request, tag, true);
}

int file_encode_arguments(const struct file_arguments *arguments, struct buffer *request,
                          struct error *err)
{
    if (add_text(request, FILE_PATH, "path", arguments->path, err) < 0 ||
        add_text(request, FILE_USER, "user", arguments->user, err) < 0 ||
        add_text(request, FILE_NEW_PATH, "new_path", arguments->new_path, err) < 0 ||
        add_text(request, FILE_OWNER, "owner", arguments->owner, err) < 0 ||
        add_text(request, FILE_ROOT, "root", arguments->root, err) < 0 ||
        add_number(request, FILE_DEPTH, "depth", arguments->depth, err) < 0 ||
        add_number(request, FILE_OFFSET, "offset", arguments->offset, err) < 0 ||
        add_number(request, FILE_LENGTH, "length", arguments->length, err) < 0 ||
        add_number(request, FILE_MODE, "mode", arguments->mode, err) < 0 ||
        add_number(request, FILE_UID, "uid", arguments->uid, err) < 0 ||
        add_number(request, FILE_GID, "gid", arguments->gid, err) < 0)
        return error_pass(err);
    FOR_EACH (note, arguments->notes) {
        if (add_text(request, FILE_NOTE, "notes", *note, err) < 0)
            return error_pass(err);
    }
    add_flag(request, FILE_PARENTS, arguments->parents);
    add_flag(request, FILE_RECURSIVE, arguments->recursive);
    add_flag(request, FILE_APPEND, arguments->append);
    add_flag(request, FILE_KEEP_OWNERS, arguments->keep_owners);
    add_flag(request, FILE_PRIVILEGED, arguments->privileged);
    add_flag(request, FILE_DETAILED, arguments->detailed);
    return 0;
}

enum file_type file_type_of_mode(int64_t mode)
{
    return S_ISREG(mode)   ? FILE_TYPE_FILE
           : S_ISDIR(mode) ? FILE_TYPE_DIRECTORY
           : S_ISLNK(mode) ? FILE_TYPE_SYMLINK
                           : FILE_TYPE_OTHER;
}

static bool take_number(struct bytes fields, uint16_t tag, int64_t most, int64_t *ret)
{
    *ret = fields_integer(fields, tag, -1);
    return *ret >= 0 && *ret <= most;
}

static void decode_details(struct bytes fields, struct arena *arena, struct file_entry *entry)
{
    int64_t final_mode = fields_integer(fields, ENTRY_FINAL_MODE, -1);

    entry->owner = guest_text_of_field(fields, ENTRY_OWNER, arena);
    entry->group = guest_text_of_field(fields, ENTRY_GROUP, arena);
    entry->final_path = guest_text_of_field(fields, ENTRY_FINAL_PATH, arena);
    if (final_mode >= 0) {
        entry->final_type = file_type_of_mode(final_mode);
        entry->final_mode = some_integer(final_mode & 07777);
    }
    for (struct bytes note;
         entry->notes.count < NOTES_LIMIT && fields_next(&fields, ENTRY_NOTE, &note);)
        LIST_ADD(arena, &entry->notes, guest_text(note, arena));
}

bool file_decode_entry(struct bytes fields, struct arena *arena, struct file_entry *ret)
{
    auto_free char *path = fields_text(fields, ENTRY_PATH);
    auto_free char *target = fields_text(fields, ENTRY_TARGET);
    int64_t mode = fields_integer(fields, ENTRY_MODE, -1);

    if (!path || path[0] != '/' || strlen(path) >= PATH_MAX || mode < 0 ||
        (target && strlen(target) >= PATH_MAX))
        return false;
    *ret = (struct file_entry){.path = arena_text(arena, path),
                               .name = arena_text(arena, path[1] ? strrchr(path, '/') + 1 : path),
                               .type = file_type_of_mode(mode),
                               .mode = (int)(mode & 07777),
                               .modified_at_ms = fields_integer(fields, ENTRY_MODIFIED_MS, 0),
                               .target = S_ISLNK(mode) ? arena_text(arena, target) : NULL};
    decode_details(fields, arena, ret);
    return take_number(fields, ENTRY_SIZE, INT64_MAX, &ret->size) &&
           take_number(fields, ENTRY_UID, UINT32_MAX, &ret->uid) &&
           take_number(fields, ENTRY_GID, UINT32_MAX, &ret->gid) &&
           take_number(fields, ENTRY_LINKS, UINT32_MAX, &ret->links);
}

bool file_decode_totals(struct bytes fields, struct file_totals *ret)
{
    return take_number(fields, FILE_FILES_WRITTEN, INT64_MAX, &ret->files_written) &&
           take_number(fields, FILE_BYTES_WRITTEN, INT64_MAX, &ret->bytes_written);
}

bool file_decode_event(struct bytes fields, struct arena *arena, struct file_event *ret)
{
    static const enum file_event_kind kinds[] = {[FILE_CREATED] = FILE_EVENT_CREATED,
                                                 [FILE_MODIFIED] = FILE_EVENT_MODIFIED,
                                                 [FILE_REMOVED] = FILE_EVENT_REMOVED,
                                                 [FILE_RENAMED] = FILE_EVENT_RENAMED,
                                                 [FILE_MODE_CHANGED] = FILE_EVENT_CHMOD};
    struct file_entry *entry = ARENA_NEW(arena, struct file_entry);
    struct bytes encoded;
    int64_t kind = 0;

    if (!take_number(fields, FILE_CHANGE, COUNT_OF(kinds) - 1, &kind))
        return false;
    *ret = (struct file_event){guest_text_of_field(fields, FILE_CHANGED, arena), kinds[kind]};
    if (fields_next(&fields, FILE_ENTRY, &encoded) && file_decode_entry(encoded, arena, entry))
        ret->entry = entry;
    return true;
}
