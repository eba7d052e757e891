#include <sys/stat.h>

#include "cli/backup/backup.h"
#include "lib/base/file.h"
#include "lib/base/hash_map.h"
#include "lib/base/io.h"

static int restore_file(int backup, int into, const char *path,
                        const struct backup_attributes *entry, struct error *err)
{
    const char *wanted = entry->sum;
    auto_free char *object = text_format("objects/%s", wanted);
    auto_fd int from = openat(backup, object, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    int64_t written_ns = integer_or(entry->written_ns, 0);
    struct timespec time = {written_ns / 1000000000, written_ns % 1000000000};
    char sum[DIGEST_SIZE];

    if (from < 0)
        return error_set(err, errno, "open %s, which holds %s", object, path);

    auto_free char *parent =
        bytes_to_text(bytes_of(path, strchr(path, '/') ? strrchr(path, '/') - path : 0));
    auto_fd int folder = folder_make(into, parent, 0700, err);
    if (folder < 0)
        return folder;

    auto_fd int to = openat(into, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int64_t result = to < 0 ? -errno : backup_pour(from, to, sum);
    if (result < 0)
        return error_set(err, (int)result, "copy %s to %s", object, path);
    if (!text_equal(sum, wanted))
        return error_say(err, EBADMSG, "%s, which holds %s, is damaged", object, path);
    if (fchmod(to, entry->mode & ACCESSPERMS) < 0 ||
        futimens(to, (struct timespec[]){time, time}) < 0 || fsync(to) < 0)
        return error_set(err, errno, "write %s", path);
    return 0;
}

static int restore_folder(int into, const char *path, const struct backup_attributes *entry,
                          struct error *err)
{
    mode_t mode = (entry->mode & ACCESSPERMS) | S_IRWXU;

    return mkdirat(into, path, mode) < 0 || fchmodat(into, path, mode, 0) < 0
               ? error_set(err, errno, "make %s", path)
               : 0;
}

int backup_restore(int backup, int into, struct error *err)
{
    auto_arena struct arena arena = {0};
    auto_hash_map struct hash_map shared = {0}; /* from a sum to the path that has that content */
    struct backup_list list = {0};

    if (backup_read_list(backup, &arena, &list, err) < 0)
        return error_pass(err);
    FOR_EACH (item, list.entries) {
        const struct backup_attributes *entry = &item->attributes;
        const char *path = item->path, *sum = entry->sum;
        /* Snapshots share their memory files, and should go on doing so. */
        bool may_share = sum && entry->mode == 0444;
        const char *twin = may_share ? hash_map_get(&shared, sum) : NULL;

        if (twin && linkat(into, twin, into, path, 0) == 0)
            continue;
        if ((sum ? restore_file(backup, into, path, entry, err)
                 : restore_folder(into, path, entry, err)) < 0)
            return error_pass(err);
        if (may_share)
            hash_map_set(&shared, sum, (void *)path);
    }
    return 0;
}
