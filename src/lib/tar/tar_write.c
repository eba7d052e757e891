#include "lib/tar/tar_header.h"

#define put_field(field, value) put_number(field, sizeof(field), value)

/* Octal where it fits; otherwise two's complement with the top bit set. */
static void put_number(char *field, size_t size, int64_t value)
{
    if (value >= 0 && value >> (3 * (size - 1)) == 0) {
        for (size_t i = size - 1; i--; value >>= 3)
            field[i] = (char)('0' + (value & 7));
        return;
    }
    for (size_t i = size; i--; value >>= 8)
        field[i] = (char)value;
    field[0] |= (char)0x80;
}

static void append_zeros(struct buffer *out, size_t count)
{
    memset(buffer_reserve(out, count), 0, count);
    buffer_commit(out, count);
}

static void append_block(struct buffer *out, char type, const struct tar_entry *entry)
{
    struct tar_header header = {.type = type, .magic = "ustar  "};

    memcpy(header.name, entry->path, strnlen(entry->path, sizeof(header.name)));
    memcpy(header.target, entry->target, strnlen(entry->target, sizeof(header.target)));
    put_field(header.mode, entry->mode);
    put_field(header.uid, entry->uid);
    put_field(header.gid, entry->gid);
    put_field(header.size, entry->size);
    put_field(header.modified, entry->modified_s);
    put_field(header.device_major, entry->device_major);
    put_field(header.device_minor, entry->device_minor);
    put_number(header.checksum, sizeof(header.checksum) - 1, tar_checksum(header));
    header.checksum[sizeof(header.checksum) - 1] = ' ';
    buffer_append(out, bytes_of(&header, sizeof(header)));
}

static void append_if_long(struct buffer *out, enum tar_extension type, const char *name)
{
    struct tar_entry extension = {
        .path = "././@LongLink", .target = "", .size = (int64_t)strlen(name) + 1};

    if (strlen(name) < sizeof((struct tar_header){0}.name))
        return;
    append_block(out, (char)type, &extension);
    buffer_append(out, bytes_of(name, extension.size));
    tar_append_padding(out, extension.size);
}

void tar_append_header(struct buffer *out, const struct tar_entry *entry)
{
    append_if_long(out, TAR_LONG_TARGET, entry->target);
    append_if_long(out, TAR_LONG_PATH, entry->path);
    append_block(out, (char)entry->type, entry);
}

void tar_add_attribute(struct buffer *records, const char *name, struct bytes value)
{
    size_t rest = strlen(" SCHILY.xattr.=\n") + strlen(name) + value.len, digits = 1;

    /* The length counts its own digits. */
    for (size_t limit = 10; rest + digits >= limit; limit *= 10)
        digits++;
    buffer_printf(records, "%zu SCHILY.xattr.%s=", rest + digits, name);
    buffer_append(records, value);
    buffer_printf(records, "\n");
}

void tar_append_records(struct buffer *out, struct bytes records)
{
    if (!records.len)
        return;
    append_block(
        out, 'x',
        &(struct tar_entry){.path = "PaxHeader", .target = "", .size = (int64_t)records.len});
    buffer_append(out, records);
    tar_append_padding(out, (int64_t)records.len);
}

void tar_append_padding(struct buffer *out, int64_t content_size)
{
    append_zeros(out, tar_padding(content_size));
}

void tar_append_end(struct buffer *out)
{
    append_zeros(out, 2 * (size_t)TAR_BLOCK);
}
