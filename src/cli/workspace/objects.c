#include "cli/workspace/objects.h"

#include <libgen.h>
#include <stdio.h>

#include "cli/terminal/signals.h"
#include "lib/base/uuid.h"

#define PIECE_SIZE (64 * KIB)

void object_writer_begin(struct object_writer *writer, int objects, enum storing storing)
{
    object_writer_free(writer);
    *writer = (struct object_writer){objects, storing, digester_new(), .fd = -1};
}

static int write_out(struct object_writer *writer, struct error *err)
{
    if (writer->fd < 0) {
        writer->draft = text_format("draft-%s", uuid_new().text);
        writer->fd =
            openat(writer->objects, writer->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    }
    int result =
        writer->fd < 0 ? -errno : io_write_all(writer->fd, buffer_bytes(&writer->content), FOREVER);
    writer->content.len = 0;
    return result < 0 ? error_set(err, result, "keep a copy in berth's home") : 0;
}

int object_writer_add(struct object_writer *writer, struct bytes piece, struct error *err)
{
    digester_add(writer->digester, piece);
    writer->size += (int64_t)piece.len;
    if (writer->size > MERGE_LIMIT && writer->storing == STORE_IF_SMALL)
        return 0;
    buffer_append(&writer->content, piece);
    return writer->size > MERGE_LIMIT ? write_out(writer, err) : 0;
}

int object_writer_finish(struct object_writer *writer, struct version *version, struct error *err)
{
    digester_end(take_pointer(writer->digester), version->digest);
    version->size = writer->size;
    if ((writer->size > MERGE_LIMIT && writer->storing == STORE_IF_SMALL) ||
        (writer->storing != STORE_AFRESH && objects_has(writer->objects, version)))
        return 0;
    if (write_out(writer, err) < 0)
        return error_pass(err);
    if (renameat(writer->objects, writer->draft, writer->objects, version->digest) < 0)
        return error_set(err, errno, "keep a copy in berth's home");
    free(take_pointer(writer->draft));
    return 0;
}

void object_writer_free(struct object_writer *writer)
{
    if (writer->digester)
        digester_end(take_pointer(writer->digester), NULL);
    if (writer->draft)
        (void)unlinkat(writer->objects, writer->draft, 0);
    free(take_pointer(writer->draft));
    buffer_free(&writer->content);
    close_fd(&writer->fd);
}

int objects_add(int objects, struct bytes content, enum storing storing, struct version *version,
                struct error *err)
{
    auto_object_writer struct object_writer writer = OBJECT_WRITER_NONE;

    object_writer_begin(&writer, objects, storing);
    if (object_writer_add(&writer, content, err) < 0)
        return error_pass(err);
    return object_writer_finish(&writer, version, err);
}

int objects_add_file(int objects, int fd, enum storing storing, struct version *version,
                     struct error *err)
{
    auto_object_writer struct object_writer writer = OBJECT_WRITER_NONE;
    auto_free uint8_t *piece = alloc_resize(NULL, 1, PIECE_SIZE);

    object_writer_begin(&writer, objects, storing);
    for (ssize_t count; (count = read(fd, piece, PIECE_SIZE));) {
        if (count < 0)
            return error_set(err, errno, "read");
        if (object_writer_add(&writer, bytes_of(piece, count), err) < 0 || signals_check(err) < 0)
            return error_pass(err);
    }
    return object_writer_finish(&writer, version, err);
}

bool objects_has(int objects, const struct version *version)
{
    struct stat status;

    return *version->digest && fstatat(objects, version->digest, &status, 0) == 0 &&
           status.st_size == version->size;
}

void objects_drop(int objects, const struct version *version)
{
    struct stat status;

    if (fstatat(objects, version->digest, &status, 0) == 0 && status.st_nlink == 1)
        (void)unlinkat(objects, version->digest, 0);
}

int objects_open(int objects, const struct version *version, struct error *err)
{
    auto_fd int fd = openat(objects, version->digest, O_RDONLY | O_CLOEXEC);
    char digest[DIGEST_SIZE];
    int result = fd < 0 ? -errno : digest_of_file(fd, digest);

    if (result == 0 && !text_equal(digest, version->digest)) {
        (void)unlinkat(objects, version->digest, 0);
        result = -ENOENT;
    }
    if (result == 0 && lseek(fd, 0, SEEK_SET) < 0)
        result = -errno;
    return result < 0 ? error_set(err, result, "read berth's copy of it") : take_fd(&fd);
}

int objects_read(int objects, const struct version *version, struct buffer *ret, struct error *err)
{
    auto_fd int fd = objects_open(objects, version, err);

    if (fd < 0)
        return error_pass(err);
    int result = io_read_to_end(fd, MERGE_LIMIT, ret);
    return result < 0 ? error_set(err, result, "read berth's copy of it") : 0;
}

int objects_link(int objects, const char *name, int dir, const char *path, struct error *err)
{
    auto_free char *steps = text_copy(path);
    auto_fd int parent = folder_make(dir, dirname(steps), 0700, err);

    if (parent < 0)
        return error_pass(err);
    if (linkat(objects, name, parent, path_last_name(path), 0) < 0 && errno != EEXIST)
        return error_set(err, errno, "link berth's copy of %.300s", path);
    return 0;
}
