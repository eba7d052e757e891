#include <sys/stat.h>

#include "cli/backup/backup.h"
#include "lib/base/io.h"
#include "lib/base/sparse.h"

struct pouring {
    int to;
    struct digester *digester;
    int64_t poured;
};

static void add_number(struct digester *digester, uint64_t number)
{
    uint8_t bytes[sizeof(number)];

    store_integer(bytes, sizeof(bytes), number);
    digester_add(digester, bytes_of(bytes, sizeof(bytes)));
}

static int pour_block(void *context, int64_t offset, struct bytes block)
{
    struct pouring *pouring = context;

    add_number(pouring->digester, offset);
    digester_add(pouring->digester, block);
    ssize_t written =
        pouring->to < 0 ? (ssize_t)block.len : pwrite(pouring->to, block.ptr, block.len, offset);
    if (written != (ssize_t)block.len)
        return written < 0 ? -errno : -ENOSPC;
    pouring->poured += written;
    return 0;
}

int64_t backup_pour(int from, int to, char ret_sum[DIGEST_SIZE])
{
    struct stat status;

    if (fstat(from, &status) < 0 || (to >= 0 && ftruncate(to, status.st_size) < 0))
        return -errno;

    struct pouring pouring = {to, digester_new()};
    add_number(pouring.digester, status.st_size);
    int result = sparse_walk(from, SPARSE_BLOCK, pour_block, &pouring);
    digester_end(pouring.digester, ret_sum);
    return result < 0 ? result : pouring.poured;
}

int backup_read_list(int backup, struct arena *arena, struct backup_list *ret, struct error *err)
{
    struct backup_head head = {0};
    char sum[DIGEST_SIZE];

    if (document_read(backup, BACKUP_HEAD, arena, backup_head_target(&head), err) < 0)
        return error_pass(err);

    const char *name = head.list.hex;
    if (!*name)
        return error_say(err, EBADMSG, BACKUP_HEAD " is damaged");

    auto_free char *path = text_format("objects/%s", name);
    auto_fd int fd = openat(backup, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    auto_buffer struct buffer text = {0};
    if (backup_pour(fd, -1, sum) < 0 || !text_equal(sum, name) || lseek(fd, 0, SEEK_SET) < 0 ||
        io_read_to_end(fd, BACKUP_LIST_LIMIT, &text) < 0)
        return error_say(err, EBADMSG, "%s, the backup's list of files, is missing or damaged",
                         path);
    int result = backup_list_decode(buffer_bytes(&text), arena, ret, err);
    return result == -EINVAL ? error_say(err, EBADMSG, "the backup's list of files is malformed")
                             : result;
}
