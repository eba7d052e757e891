#include <sys/stat.h>

#include "backup/backup.h"
#include "base/io.h"
#include "image/catalog.h"

#define BLOCK (4 * KIB)
#define CHUNK MIB

static void add_number(struct digester *digester, uint64_t number)
{
    uint8_t bytes[sizeof(number)];

    store_integer(bytes, sizeof(bytes), number);
    digester_add(digester, bytes_of(bytes, sizeof(bytes)));
}

static int64_t pour_blocks(int from, int to, struct digester *digester)
{
    auto_free uint8_t *chunk = alloc_zeroed(CHUNK);
    int64_t poured = 0;

    for (off_t start = 0; (start = lseek(from, start, SEEK_DATA)) >= 0; start += CHUNK) {
        start -= start % BLOCK;
        ssize_t count = pread(from, chunk, CHUNK, start);
        if (count < 0)
            return -errno;
        for (ssize_t at = 0; at < count; at += BLOCK) {
            struct bytes block = bytes_of(chunk + at, min_size(BLOCK, count - at));

            if (!block.ptr[0] && !memcmp(block.ptr, block.ptr + 1, block.len - 1))
                continue;
            add_number(digester, start + at);
            digester_add(digester, block);
            ssize_t written =
                to < 0 ? (ssize_t)block.len : pwrite(to, block.ptr, block.len, start + at);
            if (written != (ssize_t)block.len)
                return written < 0 ? -errno : -ENOSPC;
            poured += written;
        }
    }
    return errno == ENXIO ? poured : -errno;
}

int64_t backup_pour(int from, int to, char ret_sum[DIGEST_SIZE])
{
    struct stat status;

    if (fstat(from, &status) < 0 || (to >= 0 && ftruncate(to, status.st_size) < 0))
        return -errno;

    struct digester *digester = digester_new();
    add_number(digester, status.st_size);
    int64_t result = pour_blocks(from, to, digester);
    digester_end(digester, ret_sum);
    return result;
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
