#include "lib/tar/tar_header.h"

#define EXTENSION_LIMIT MIB
#define OLD_FILE '\0'
#define CONTIGUOUS_FILE '7'
#define GNU_SPARSE_FILE 'S'

#define get_field(field, ret) get_number(bytes_of(field, sizeof(field)), ret)
#define field_text(field) bytes_to_text(bytes_of(field, strnlen(field, sizeof(field))))

/* The numbers that a pax header puts in place of the next entry's. */
struct overrides {
    bool has_size, has_time;
    int64_t size, modified_s;
};

static int damaged(struct error *err)
{
    return error_say(err, EINVAL,
                     "the archive is damaged or is no tar archive; if it is compressed, "
                     "decompress it first");
}

static int refuse_sparse(struct error *err)
{
    return error_say(err, EINVAL, "the archive has a sparse entry; make it without --sparse");
}

/* Between one byte and count. */
static int take_some(struct tar_reader *reader, int64_t count, struct bytes *ret, struct error *err)
{
    while (!reader->input.len) {
        int result = reader->more(reader->context, &reader->input, err);
        if (result <= 0)
            return result < 0 ? result
                              : error_say(err, EINVAL,
                                          "the archive ends early or is no tar archive; send all "
                                          "of it, uncompressed");
    }
    return bytes_take(&reader->input, min_size(count, reader->input.len), ret) ? 0 : damaged(err);
}

/* into may be NULL. */
static int take_exactly(struct tar_reader *reader, int64_t count, uint8_t *into, struct error *err)
{
    struct bytes piece;

    for (int64_t done = 0; done < count; done += (int64_t)piece.len) {
        if (take_some(reader, count - done, &piece, err) < 0)
            return error_pass(err);
        if (into)
            memcpy(into + done, piece.ptr, piece.len);
    }
    return 0;
}

static bool get_binary(struct bytes field, int64_t *ret)
{
    int64_t value = (field.ptr[0] & 0x3f) - (field.ptr[0] & 0x40);

    for (size_t i = 1; i < field.len; i++) {
        if (value > INT64_MAX / 256 || value < INT64_MIN / 256)
            return false;
        value = value * 256 + field.ptr[i];
    }
    *ret = value;
    return true;
}

static bool get_number(struct bytes field, int64_t *ret)
{
    size_t i = 0;

    if (field.ptr[0] & 0x80)
        return get_binary(field, ret);
    while (i < field.len && field.ptr[i] == ' ')
        i++;
    for (*ret = 0; i < field.len && field.ptr[i] >= '0' && field.ptr[i] <= '7'; i++)
        *ret = *ret * 8 + (field.ptr[i] - '0');
    return i == field.len || field.ptr[i] == ' ' || field.ptr[i] == '\0';
}

static bool parse_numbers(const struct tar_header *header, struct tar_entry *ret)
{
    bool is_device = header->type == TAR_CHARACTER_DEVICE || header->type == TAR_BLOCK_DEVICE;
    int64_t checksum;

    *ret = (struct tar_entry){.type = (enum tar_type)(uint8_t)header->type};
    return get_field(header->checksum, &checksum) && checksum == tar_checksum(*header) &&
           get_field(header->mode, &ret->mode) && get_field(header->uid, &ret->uid) &&
           get_field(header->gid, &ret->gid) && get_field(header->modified, &ret->modified_s) &&
           get_field(header->size, &ret->size) && ret->size >= 0 &&
           (!is_device || (get_field(header->device_major, &ret->device_major) &&
                           get_field(header->device_minor, &ret->device_minor)));
}

static void replace_text(char **text, const char *value)
{
    free(*text);
    *text = text_copy(value);
}

static int apply_record(struct tar_reader *reader, char *record, struct overrides *overrides,
                        struct error *err)
{
    char *value = record;
    const char *key = strsep(&value, "=");

    if (!value)
        return damaged(err);
    if (text_starts_with(key, "GNU.sparse."))
        return refuse_sparse(err);
    if (text_equal(key, "path"))
        replace_text(&reader->path, value);
    if (text_equal(key, "linkpath"))
        replace_text(&reader->target, value);
    if (text_equal(key, "mtime"))
        overrides->has_time =
            text_to_integer(strsep(&value, "."), INT64_MIN, INT64_MAX, &overrides->modified_s);
    if (!text_equal(key, "size"))
        return 0;
    overrides->has_size = true;
    return text_to_integer(value, 0, INT64_MAX, &overrides->size) ? 0 : damaged(err);
}

/* Each record is "LENGTH KEY=VALUE\n", and its length counts all of that. */
static int apply_pax(struct tar_reader *reader, struct bytes records, struct overrides *overrides,
                     struct error *err)
{
    while (records.len) {
        const uint8_t *space = memchr(records.ptr, ' ', records.len);
        size_t digits = space ? (size_t)(space - records.ptr) : 0;
        auto_free char *number = bytes_to_text(bytes_of(records.ptr, digits));
        struct bytes record;
        int64_t length;

        if (!text_to_integer(number, (int64_t)digits + 2, EXTENSION_LIMIT, &length) ||
            !bytes_take(&records, length, &record) || record.ptr[length - 1] != '\n')
            return damaged(err);
        auto_free char *text = bytes_to_text(bytes_of(space + 1, length - digits - 2));
        if (apply_record(reader, text, overrides, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static bool is_extension(char type)
{
    return type == TAR_LONG_PATH || type == TAR_LONG_TARGET || type == TAR_PAX ||
           type == TAR_PAX_GLOBAL;
}

static int read_extension(struct tar_reader *reader, char type, int64_t size,
                          struct overrides *overrides, struct error *err)
{
    if (size > EXTENSION_LIMIT)
        return error_say(err, EINVAL, "the archive has a header over the limit of 1 MiB");

    auto_free char *text = alloc_zeroed(size + 1);
    if (take_exactly(reader, size, (uint8_t *)text, err) < 0 ||
        take_exactly(reader, tar_padding(size), NULL, err) < 0)
        return error_pass(err);
    if (type == TAR_LONG_PATH || type == TAR_LONG_TARGET)
        replace_text(type == TAR_LONG_PATH ? &reader->path : &reader->target, text);
    return type == TAR_PAX ? apply_pax(reader, bytes_of(text, size), overrides, err) : 0;
}

static void take_names(struct tar_reader *reader, const struct tar_header *header)
{
    auto_free char *name = field_text(header->name);
    auto_free char *prefix = field_text(header->prefix);
    bool is_ustar = memcmp(header->magic, "ustar", sizeof("ustar")) == 0;

    if (!reader->path)
        reader->path = is_ustar && *prefix ? text_format("%s/%s", prefix, name) : text_copy(name);
    if (!reader->target)
        reader->target = field_text(header->target);
}

static int settle_type(struct tar_entry *entry, struct error *err)
{
    int type = (int)entry->type;
    size_t length = strlen(entry->path);

    if (type == GNU_SPARSE_FILE)
        return refuse_sparse(err);
    if (type == OLD_FILE || type == CONTIGUOUS_FILE || type == TAR_FILE)
        entry->type = length && entry->path[length - 1] == '/' ? TAR_FOLDER : TAR_FILE;
    else if (type < TAR_FILE || type > TAR_FIFO)
        return error_say(err, EINVAL, "the archive's entry %s is of an unknown type", entry->path);
    if (entry->type != TAR_FILE)
        entry->size = 0;
    return 0;
}

int tar_next(struct tar_reader *reader, struct tar_entry *ret, struct error *err)
{
    static const struct tar_header end_mark;
    struct overrides overrides = {0};
    struct tar_header header;

    tar_reader_free(reader);
    if (take_exactly(reader, reader->content_left, NULL, err) < 0 ||
        take_exactly(reader, reader->padding_left, NULL, err) < 0)
        return error_pass(err);
    do {
        if (take_exactly(reader, TAR_BLOCK, (uint8_t *)&header, err) < 0)
            return error_pass(err);
        if (memcmp(&header, &end_mark, TAR_BLOCK) == 0)
            return 0;
        if (!parse_numbers(&header, ret))
            return damaged(err);
        if (is_extension(header.type) &&
            read_extension(reader, header.type, ret->size, &overrides, err) < 0)
            return error_pass(err);
    } while (is_extension(header.type));

    take_names(reader, &header);
    ret->path = reader->path;
    ret->target = reader->target;
    ret->size = overrides.has_size ? overrides.size : ret->size;
    ret->modified_s = overrides.has_time ? overrides.modified_s : ret->modified_s;
    if (settle_type(ret, err) < 0)
        return error_pass(err);
    reader->content_left = ret->size;
    reader->padding_left = tar_padding(ret->size);
    return 1;
}

int tar_read(struct tar_reader *reader, struct bytes *ret, struct error *err)
{
    if (!reader->content_left)
        return 0;
    if (take_some(reader, reader->content_left, ret, err) < 0)
        return error_pass(err);
    reader->content_left -= (int64_t)ret->len;
    return 1;
}

void tar_reader_free(struct tar_reader *reader)
{
    free(take_pointer(reader->path));
    free(take_pointer(reader->target));
}

char *tar_confine(const char *name)
{
    auto_free char *steps = text_copy(name);
    auto_buffer struct buffer path = {0};

    for (char *rest = steps, *step; (step = strsep(&rest, "/"));) {
        if (text_equal(step, ".."))
            return NULL;
        if (*step && !text_equal(step, "."))
            buffer_printf(&path, "%s%s", path.len ? "/" : "", step);
    }
    return text_copy(buffer_text(&path));
}
