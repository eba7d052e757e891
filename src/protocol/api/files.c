#include "protocol/api/files.h"

#include "protocol/api/fields_json.h"

#define BATCH_COUNT_LIMIT 256
#define BATCH_BYTES_LIMIT (3 * MIB)

#define USER_FIELD FIELD(user, OMIT_EMPTY, .most = USER_LIMIT)
#define PATH_FIELD(member) FIELD(member, REQUIRED, .least = 1, .most = PATH_LIMIT)

SCHEMA(path_body, FIELDS(USER_FIELD, PATH_FIELD(path)));
SCHEMA(list_body, FIELDS(EMBED(file, path_body), FIELD(depth, OPTIONAL, .most = INT64_MAX)));
SCHEMA(read_body, FIELDS(EMBED(file, path_body), FIELD(length, REQUIRED, .most = CONTENT_LIMIT),
                         FIELD(offset, .most = INT64_MAX / 2)));
SCHEMA(mkdir_body, FIELDS(EMBED(file, path_body), FIELD(parents, OPTIONAL)));
SCHEMA(remove_body, FIELDS(EMBED(file, path_body), FIELD(recursive, OPTIONAL)));
SCHEMA(rename_body, FIELDS(USER_FIELD, PATH_FIELD(old_path), PATH_FIELD(new_path)));

SCHEMA(write_entry, FIELDS(PATH_FIELD(path), BASE64(data, REQUIRED), FIELD(append, OPTIONAL)));
SCHEMA(write_body, FIELDS(USER_FIELD, EMBED(entry, write_entry), FIELD(parents, OPTIONAL)));

/* Each entry is checked as the body of a single write would be, with the batch's user and parents.
 */
static void read_entries(struct input *input, const struct field *field, void *member)
{
    const json_t *given = input_array(input, "entries", 1, BATCH_COUNT_LIMIT);
    struct write_entry_list *entries = member;
    size_t total = 0;

    for (size_t i = 0; i < json_array_size(given); i++) {
        struct input item = input_within(input, "entries", json_array_get(given, i));
        struct write_entry *entry = LIST_ADD(input->arena, entries, {0});

        (void)input_text(input, "user", 0, USER_LIMIT);
        input_read_fields(&item, write_entry_target(entry));
        (void)input_flag(input, "parents", false);
        total += entry->data.len + (entry->path ? strlen(entry->path) : 0);
    }
    if (total > BATCH_BYTES_LIMIT)
        input_reject(input, "entries",
                     "must be at most %d bytes in all; use files/archive for more",
                     (int)BATCH_BYTES_LIMIT);
}

SCHEMA(write_batch_body, FIELDS(LIST(entries, write_entry, REQUIRED, .read = read_entries),
                                USER_FIELD, FIELD(parents, OPTIONAL)));

SCHEMA(file_view, FIELDS(FIELD(path), FIELD(name), FIELD(file_type), FIELD(size_bytes), FIELD(mode),
                         TIME(modified_at), FIELD(owner_uid), FIELD(owner_gid),
                         FIELD(symlink_target, NULL_IF_EMPTY), FIELD(link_count)));
SCHEMA(stat_view, FIELDS(OBJECT(entry, file_view)));
SCHEMA(listing_view, FIELDS(LIST(entries, file_view), FIELD(truncated)));
SCHEMA(written_view, FIELDS(FIELD(files_written), FIELD(bytes_written, OPTIONAL)));
