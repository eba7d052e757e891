#include "lib/base/sparse.h"
#include "node/bucket/archive.h"

static bool is_inner_path(struct bytes path)
{
    if (!path.len || path.len > ARCHIVE_PATH_LIMIT || path.ptr[0] != '/' ||
        memchr(path.ptr, '\0', path.len))
        return false;

    auto_free char *framed = text_format("%.*s/", (int)path.len, path.ptr);
    return !strstr(framed, "//") && !strstr(framed, "/./") && !strstr(framed, "/../");
}

static bool admit(struct archive_reader *reader, const struct archive_record *record)
{
    switch (record->type) {
    case ARCHIVE_BLOCKS:
        if (!record->payload.len || record->place < reader->file_end)
            return false;
        reader->file_end = record->place + (int64_t)record->payload.len;
        return reader->file_end <= reader->file_size;
    case ARCHIVE_FILE:
    case ARCHIVE_FOLDER:
        reader->file_size = record->type == ARCHIVE_FILE ? record->place : 0;
        reader->file_end = 0;
        if (!reader->entries++)
            return !record->payload.len;
        return reader->entries <= ARCHIVE_ENTRY_LIMIT && is_inner_path(record->payload);
    case ARCHIVE_END:
        reader->has_ended = true;
        return reader->entries > 0;
    }
    return false;
}

int archive_take(struct archive_reader *reader, struct bytes *in, struct archive_record *ret)
{
    uint64_t type, mode, place, written_ns, length;
    struct bytes rest = *in, payload;

    if (reader->has_ended && rest.len)
        return -EBADMSG;
    if (!bytes_take_integer(&rest, 1, &type) || !bytes_take_integer(&rest, 2, &mode) ||
        !bytes_take_integer(&rest, 8, &place) || !bytes_take_integer(&rest, 8, &written_ns) ||
        !bytes_take_integer(&rest, 4, &length))
        return 0;
    if (mode > ACCESSPERMS || place > ARCHIVE_FILE_LIMIT || written_ns > INT64_MAX ||
        length > SPARSE_RUN_LIMIT)
        return -EBADMSG;
    if (!bytes_take(&rest, length, &payload))
        return 0;
    *ret = (struct archive_record){type, mode, (int64_t)place, (int64_t)written_ns, payload};
    *in = rest;
    return admit(reader, ret) ? 1 : -EBADMSG;
}

static int close_file(struct unpacker *unpacker)
{
    auto_fd int file = take_fd(&unpacker->file);
    struct timespec written = {unpacker->written_ns / 1000000000,
                               unpacker->written_ns % 1000000000};

    return file >= 0 && futimens(file, (struct timespec[]){written, written}) < 0 ? -errno : 0;
}

/* 0 or a negative errno. */
static int apply(struct unpacker *unpacker, const struct archive_record *record)
{
    if (record->type == ARCHIVE_BLOCKS)
        return lseek(unpacker->file, record->place, SEEK_SET) < 0
                   ? -errno
                   : io_write_all(unpacker->file, record->payload, FOREVER);

    int result = close_file(unpacker);
    if (result < 0 || record->type == ARCHIVE_END)
        return result;

    auto_free char *path =
        text_format("%s%.*s", unpacker->name, (int)record->payload.len, record->payload.ptr);
    if (record->type == ARCHIVE_FOLDER)
        return mkdirat(unpacker->dir, path, 0700) < 0 ||
                       fchmodat(unpacker->dir, path, record->mode | S_IRWXU, 0) < 0
                   ? -errno
                   : 0;
    unpacker->written_ns = record->written_ns;
    unpacker->file = openat(unpacker->dir, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return unpacker->file < 0 || ftruncate(unpacker->file, record->place) < 0 ||
                   fchmod(unpacker->file, record->mode | S_IRUSR) < 0
               ? -errno
               : 0;
}

int unpacker_feed(struct unpacker *unpacker, struct bytes bytes, struct error *err)
{
    struct archive_record record;
    int result;

    buffer_append(&unpacker->pending, bytes);
    struct bytes rest = buffer_bytes(&unpacker->pending);
    while ((result = archive_take(&unpacker->reader, &rest, &record)) > 0 &&
           (result = apply(unpacker, &record)) == 0)
        continue;
    if (result == -EBADMSG || result == -EEXIST || result == -ENOENT || result == -ENOTDIR)
        return error_say(err, EBADMSG, "it is malformed");
    if (result < 0)
        return error_set(err, result, "unpack");
    if (rest.len < unpacker->pending.len)
        buffer_drop_front(&unpacker->pending, unpacker->pending.len - rest.len);
    return 0;
}

static int sync_tree(int dir, const char *name, struct error *err)
{
    auto_dir DIR *listing = folder_list(dir, name);

    for (const char *inner; (inner = folder_next(listing));) {
        if (sync_tree(dirfd(listing), inner, err) < 0)
            return error_pass(err);
    }
    return file_sync(dir, name, err);
}

int unpacker_finish(struct unpacker *unpacker, struct error *err)
{
    if (!unpacker->reader.has_ended)
        return error_say(err, EBADMSG, "it ends too soon");
    return sync_tree(unpacker->dir, unpacker->name, err);
}

void unpacker_free(struct unpacker *unpacker)
{
    close_fd(&unpacker->file);
    buffer_free(&unpacker->pending);
}
