#include "protocol/lease.h"

#define LEASE_FORMAT 1
#define RECORD_SIZE (1 + UUID_LENGTH + 8 + 8)

int lease_open(int dir, const char *path, int flags, struct lease_file *ret, struct error *err)
{
    auto_buffer struct buffer boot = {0};
    auto_fd int fd = openat(dir, path, flags | O_CLOEXEC, 0600);

    if (fd < 0)
        return error_set(err, errno, "open the node's lease");
    if (file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", KIB, &boot, err) < 0)
        return error_say(err, EIO, "%s", err->text);
    text_set(ret->boot.text, sizeof(ret->boot.text), buffer_text(&boot));
    ret->fd = take_fd(&fd);
    return 0;
}

int lease_write(const struct lease_file *file, int64_t until_ms, struct error *err)
{
    auto_buffer struct buffer record = {0};

    buffer_append_integer(&record, 1, LEASE_FORMAT);
    buffer_append(&record, bytes_of(file->boot.text, UUID_LENGTH));
    buffer_append_integer(&record, 8, until_ms);
    buffer_append_integer(&record, 8, ~(uint64_t)until_ms);

    ssize_t put = pwrite(file->fd, record.ptr, record.len, 0);
    return put == RECORD_SIZE ? 0
                              : error_set(err, put < 0 ? errno : ENOSPC, "write the node's lease");
}

int64_t lease_decode(struct bytes record, const struct uuid *boot)
{
    uint64_t format, until_ms, complement;
    struct bytes written_in;

    if (!bytes_take_integer(&record, 1, &format) || format != LEASE_FORMAT ||
        !bytes_take(&record, UUID_LENGTH, &written_in) ||
        memcmp(written_in.ptr, boot->text, UUID_LENGTH) != 0 ||
        !bytes_take_integer(&record, 8, &until_ms) || !bytes_take_integer(&record, 8, &complement))
        return 0;
    return until_ms == ~complement && until_ms <= INT64_MAX / 2 ? (int64_t)until_ms : 0;
}

int64_t lease_read(const struct lease_file *file)
{
    uint8_t record[RECORD_SIZE];
    ssize_t got = pread(file->fd, record, sizeof(record), 0);

    return got > 0 ? lease_decode(bytes_of(record, got), &file->boot) : 0;
}
