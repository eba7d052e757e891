#include "cli/workspace/listing.h"

#define LISTING_LIMIT (2 * GIB)

static void append_version(struct buffer *listing, const struct version *version)
{
    buffer_append_integer(listing, 1, version->kind);
    if (!version_has_content(version))
        return;
    buffer_append_integer(listing, 8, version->size);
    buffer_append(listing, bytes_of(version->digest, DIGEST_SIZE - 1));
}

void listing_append(struct buffer *listing, const struct entry *entry)
{
    buffer_append(listing, bytes_of(entry->path, strlen(entry->path) + 1));
    append_version(listing, &entry->old);
    append_version(listing, &entry->new);
    append_version(listing, &entry->written);
    buffer_append_integer(listing, 8, entry->stamp.size);
    buffer_append_integer(listing, 8, entry->stamp.modified_ns);
    buffer_append_integer(listing, 8, entry->stamp.changed_ns);
    buffer_append_integer(listing, 4, entry->mode);
}

static bool take_number(struct bytes *rest, int64_t *ret)
{
    uint64_t number = 0;
    bool found = bytes_take_integer(rest, 8, &number);

    *ret = (int64_t)number;
    return found;
}

static bool take_version(struct bytes *rest, struct version *ret)
{
    struct bytes digest;
    uint64_t kind;

    if (!bytes_take_integer(rest, 1, &kind) || !strchr("dfxlo", (int)kind))
        return false;
    *ret = (struct version){(char)kind};
    if (!version_has_content(ret))
        return true;
    if (!take_number(rest, &ret->size) || !bytes_take(rest, DIGEST_SIZE - 1, &digest))
        return false;
    memcpy(ret->digest, digest.ptr, digest.len);
    return digest_is_valid(ret->digest);
}

int listing_next(struct bytes *rest, struct entry *ret)
{
    struct bytes path;
    uint64_t mode;

    if (!rest->len)
        return 0;
    if (!bytes_take(rest, strnlen((const char *)rest->ptr, rest->len) + 1, &path) ||
        !workspace_path_is_plain((const char *)path.ptr) || !take_version(rest, &ret->old) ||
        !take_version(rest, &ret->new) || !take_version(rest, &ret->written) ||
        !take_number(rest, &ret->stamp.size) || !take_number(rest, &ret->stamp.modified_ns) ||
        !take_number(rest, &ret->stamp.changed_ns) || !bytes_take_integer(rest, 4, &mode))
        return -EBADMSG;
    ret->path = (const char *)path.ptr;
    ret->mode = mode;
    return 1;
}

int listing_read(int dir, const char *path, struct buffer *ret, struct error *err)
{
    struct entry entry;
    int more;

    if (file_read(dir, path, LISTING_LIMIT, ret, err) < 0)
        return error_pass(err);
    for (struct bytes rest = buffer_bytes(ret); (more = listing_next(&rest, &entry)) > 0;)
        continue;
    return more < 0 ? error_say(err, EBADMSG, "berth's record %s is damaged", path) : 0;
}

bool stamps_load(int dir, const char *path, struct path_table *table, bool of_guest)
{
    auto_buffer struct buffer listing = {0};
    struct entry entry;
    struct error missing;

    if (file_read(dir, path, LISTING_LIMIT, &listing, &missing) < 0)
        return false;
    for (struct bytes rest = buffer_bytes(&listing); listing_next(&rest, &entry) > 0;) {
        struct row *row = path_table_get(table, entry.path);
        struct side *side = of_guest ? &row->guest : &row->host;

        /* If the path was looked at before this, the stored digest holds only if the stamp is the
         * same. */
        if (!side->is_current)
            *side = (struct side){entry.new, entry.stamp};
        else if (side->version.kind == entry.new.kind && stamp_equal(&side->stamp, &entry.stamp))
            side->version = entry.new;
    }
    return true;
}

void stamps_save(int dir, const char *path, const struct path_table *table, bool of_guest)
{
    auto_buffer struct buffer listing = {0};
    struct error ignored;

    for (size_t i = 0; i < table->all.count; i++) {
        const struct row *row = table->all.items[i];
        const struct side *side = of_guest ? &row->guest : &row->host;

        if (*side->version.digest && !side->is_volatile)
            listing_append(&listing,
                           &(struct entry){row->path, .new = side->version, .stamp = side->stamp});
    }
    (void)file_replace(dir, path, buffer_bytes(&listing), 0600, SURVIVES_CRASH, &ignored);
}
