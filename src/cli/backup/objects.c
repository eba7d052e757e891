#include <sys/stat.h>

#include "cli/backup/backup.h"
#include "lib/base/io.h"
#include "lib/base/sparse.h"
#include "lib/image/catalog.h"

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

int backup_check_list(const json_t *list, struct error *err)
{
    const char *path;
    json_t *entry;

    if (!json_is_object(list))
        return error_say(err, EBADMSG, "the backup's list of files is malformed");
    json_object_foreach ((json_t *)list, path, entry) {
        auto_free char *framed = text_format("/%s/", path);
        const char *sum = json_get_text(entry, "sum", NULL);

        if (strstr(framed, "//") || strstr(framed, "/../") || strstr(framed, "/./") ||
            (sum && !digest_is_valid(sum)))
            return error_say(err, EBADMSG, "the backup's list of files has the bad entry %.200s",
                             path);
    }
    return 0;
}

int backup_read_list(int backup, json_t **ret, struct error *err)
{
    auto_json json_t *head = NULL, *list = NULL;
    char sum[DIGEST_SIZE];

    if (json_read_file(backup, BACKUP_HEAD, BACKUP_FORMAT, &head, err) < 0)
        return error_pass(err);

    const char *name = json_get_text(head, "list", "");
    if (!digest_is_valid(name))
        return error_say(err, EBADMSG, BACKUP_HEAD " is damaged");

    auto_free char *path = text_format("objects/%s", name);
    auto_fd int fd = openat(backup, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    auto_buffer struct buffer text = {0};
    if (backup_pour(fd, -1, sum) < 0 || !text_equal(sum, name) || lseek(fd, 0, SEEK_SET) < 0 ||
        io_read_to_end(fd, GIB, &text) < 0)
        return error_say(err, EBADMSG, "%s, the backup's list of files, is missing or damaged",
                         path);
    if (json_parse(buffer_bytes(&text), &list, err) < 0 || backup_check_list(list, err) < 0)
        return error_pass(err);
    *ret = take_pointer(list);
    return 0;
}
