#include "protocol/link/workspace_ops.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HEAD_SIZE 31

void record_append(struct buffer *into, const struct record *record)
{
    struct bytes path = bytes_of_text(record->path ? record->path : "");

    buffer_append_integer(into, 2, path.len);
    buffer_append_integer(into, 1, record->type);
    buffer_append_integer(into, 4, record->mode);
    buffer_append_integer(into, 8, record->size);
    buffer_append_integer(into, 8, record->modified_ns);
    buffer_append_integer(into, 8, record->changed_ns);
    buffer_append(into, path);
}

static int malformed(struct error *err)
{
    return error_say(err, EPROTO, "a record about the working folder is malformed");
}

static size_t length_with_path(const struct buffer *head)
{
    return HEAD_SIZE + (head->len < 2 ? 0 : head->ptr[0] << 8 | head->ptr[1]);
}

static int deliver_record(struct record_reader *reader, struct error *err)
{
    struct bytes rest = buffer_bytes(&reader->head);
    uint64_t length, type, mode, size, modified_ns, changed_ns;

    if (!bytes_take_integer(&rest, 2, &length) || !bytes_take_integer(&rest, 1, &type) ||
        !bytes_take_integer(&rest, 4, &mode) || !bytes_take_integer(&rest, 8, &size) ||
        !bytes_take_integer(&rest, 8, &modified_ns) || !bytes_take_integer(&rest, 8, &changed_ns) ||
        length > WORKSPACE_PATH_LIMIT || size > INT64_MAX || type < RECORD_ASK_MARK ||
        type > RECORD_END || strlen((const char *)rest.ptr) != length)
        return malformed(err);

    struct record record = {type,          (const char *)rest.ptr, mode,
                            (int64_t)size, (int64_t)modified_ns,   (int64_t)changed_ns};
    if (reader->on_record(reader->context, &record, err) < 0)
        return error_pass(err);
    reader->head.len = 0;
    if (type != RECORD_PUT && type != RECORD_CONTENT)
        return 0;
    reader->content_left = record.size;
    return size ? 0 : reader->on_content(reader->context, bytes_of_text(""), true, err);
}

int record_reader_feed(struct record_reader *reader, struct bytes piece, struct error *err)
{
    for (struct bytes part; piece.len;) {
        size_t wanted = reader->content_left ? (size_t)reader->content_left
                                             : length_with_path(&reader->head) - reader->head.len;

        if (!bytes_take(&piece, min_size(piece.len, wanted), &part))
            return malformed(err);
        if (reader->content_left) {
            reader->content_left -= (int64_t)part.len;
            if (reader->on_content(reader->context, part, !reader->content_left, err) < 0)
                return error_pass(err);
            continue;
        }
        buffer_append(&reader->head, part);
        if (reader->head.len == length_with_path(&reader->head) && deliver_record(reader, err) < 0)
            return error_pass(err);
    }
    return 0;
}

bool record_reader_is_between_records(const struct record_reader *reader)
{
    return !reader->head.len && !reader->content_left;
}

void record_reader_free(struct record_reader *reader)
{
    buffer_free(&reader->head);
}

bool workspace_path_is_plain(const char *path)
{
    if (strlen(path) > WORKSPACE_PATH_LIMIT)
        return false;
    for (int depth = 0; depth < WORKSPACE_DEPTH_LIMIT; depth++) {
        size_t length = strcspn(path, "/");

        if (length <= 2 && strspn(path, ".") == length)
            return false;
        if (!path[length])
            return true;
        path += length + 1;
    }
    return false;
}

int workspace_open_parent(int top, const char *path, const char **ret_name)
{
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    const char *slash = strrchr(path, '/');
    auto_free char *parent = slash ? bytes_to_text(bytes_of(path, slash - path)) : text_copy(".");
    long fd = syscall(SYS_openat2, top, parent, &how, sizeof(how));

    *ret_name = slash ? slash + 1 : path;
    return fd < 0 ? -errno : (int)fd;
}
