#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "cli/backup/backup.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/hash_map.h"
#include "lib/base/io.h"
#include "lib/base/utf8.h"

#define DRAFT "draft"

struct saving {
    int objects;
    struct arena *arena;
    const struct hash_map *earlier; /* from a path to its attributes in the earlier backup */
    struct backup_list list;
    struct backup_totals totals;
};

static bool has_object(const struct saving *saving, const char *sum, off_t size)
{
    struct stat status;

    return fstatat(saving->objects, sum, &status, 0) == 0 && status.st_size == size;
}

/* An object is checked before it is reused. Otherwise a damaged one would give a backup that
 * succeeds and cannot be restored. */
static bool is_whole(const struct saving *saving, const char *sum)
{
    auto_fd int object = openat(saving->objects, sum, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    char found[DIGEST_SIZE];

    return object >= 0 && backup_pour(object, -1, found) >= 0 && text_equal(found, sum);
}

static int store(struct saving *saving, int fd, off_t size, char sum[DIGEST_SIZE])
{
    auto_fd int draft =
        openat(saving->objects, DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int64_t poured = draft < 0 ? -errno : backup_pour(fd, draft, sum);

    if (poured < 0)
        return (int)poured;
    /* An object that exists is replaced all the same, in case it is damaged. */
    saving->totals.new_bytes += has_object(saving, sum, size) ? 0 : poured;
    return fsync(draft) < 0 || renameat(saving->objects, DRAFT, saving->objects, sum) < 0 ? -errno
                                                                                          : 0;
}

/* A file whose size and time have not changed is not copied again. */
static int add_file(struct saving *saving, struct backup_source source, const struct stat *status,
                    struct backup_attributes *entry, struct error *err)
{
    const struct backup_attributes *earlier = hash_map_get(saving->earlier, source.place);
    int64_t written_ns = status->st_mtim.tv_sec * INT64_C(1000000000) + status->st_mtim.tv_nsec;
    char sum[DIGEST_SIZE];

    text_set(sum, sizeof(sum), earlier && earlier->sum ? earlier->sum : "");
    if (!earlier || integer_or(earlier->written_ns, -1) != written_ns ||
        !has_object(saving, sum, status->st_size) || !is_whole(saving, sum)) {
        auto_fd int fd =
            openat(source.dir, source.path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        int result = fd < 0 ? -errno : store(saving, fd, status->st_size, sum);

        if (result < 0)
            return error_set(err, result, "back up %s", source.place);
    }
    saving->totals.files++;
    entry->sum = arena_text(saving->arena, sum);
    entry->size = some_integer(status->st_size);
    entry->written_ns = some_integer(written_ns);
    return 0;
}

static int add(struct saving *saving, struct backup_source source, struct error *err)
{
    struct stat status;

    if (fstatat(source.dir, source.path, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT && source.is_optional
                   ? 0
                   : error_set(err, errno, "find %s", source.place);
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return error_say(err, EINVAL, "%s is neither a file nor a folder; put the real one there",
                         source.place);

    if (!text_is_utf8(source.place))
        return error_say(err, EINVAL, "a name in the home is not UTF-8: %s", source.place);

    struct backup_entry *entry =
        LIST_ADD(saving->arena, &saving->list.entries,
                 {arena_text(saving->arena, source.place), {(int)(status.st_mode & ACCESSPERMS)}});
    if (S_ISREG(status.st_mode))
        return add_file(saving, source, &status, &entry->attributes, err);

    auto_dir DIR *listing = folder_list(source.dir, source.path);
    if (!listing)
        return error_set(err, errno, "list %s", source.place);
    for (const char *name; (errno = 0, name = folder_next(listing));) {
        auto_free char *place = text_format("%s/%s", source.place, name);

        if (add(saving, (struct backup_source){dirfd(listing), name, place}, err) < 0)
            return error_pass(err);
    }
    return errno ? error_set(err, errno, "list %s", source.place) : 0;
}

static const char *sum_in(const struct backup_list *list, const char *place)
{
    FOR_EACH (entry, list->entries) {
        if (text_equal(entry->path, place) && entry->attributes.sum)
            return entry->attributes.sum;
    }
    return "";
}

static int remove_unlisted(const struct saving *saving, const char *list_sum, struct error *err)
{
    auto_hash_map struct hash_map needed = {0};
    auto_dir DIR *listing = folder_list(saving->objects, ".");

    hash_map_set(&needed, list_sum, NULL);
    FOR_EACH (entry, saving->list.entries) {
        if (entry->attributes.sum)
            hash_map_set(&needed, entry->attributes.sum, NULL);
    }
    for (const char *name; (name = folder_next(listing));)
        if ((digest_is_valid(name) || text_equal(name, DRAFT)) && !hash_map_has(&needed, name) &&
            tree_remove(saving->objects, name, err) < 0)
            return error_pass(err);
    return 0;
}

/* The new backup replaces the earlier one, so it must be one that a restore accepts. */
static int check_readable(struct bytes text, size_t count, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct backup_list list = {0};

    if (text.len <= BACKUP_LIST_LIMIT && backup_list_decode(text, &arena, &list, err) >= 0)
        return 0;
    return error_say(err, E2BIG,
                     "a list of these %zu files could not be restored; look in the home for a "
                     "sandbox with very many, and delete it",
                     count);
}

static int commit(struct saving *saving, int backup, struct error *err)
{
    auto_fd int fd = memfd_create("list", MFD_CLOEXEC);
    auto_buffer struct buffer text = {0};
    struct backup_head head = {0};

    backup_list_encode(&saving->list, &text);
    if (check_readable(buffer_bytes(&text), saving->list.entries.count, err) < 0)
        return error_pass(err);

    int result = io_write_all(fd, buffer_bytes(&text), 0);
    if (result < 0 || (result = store(saving, fd, (off_t)text.len, head.list.hex)) < 0)
        return error_set(err, result, "write the list of files");

    head.created_at_ms = clock_wall_ms();
    if (file_sync(backup, "objects", err) < 0 ||
        document_write(backup, BACKUP_HEAD, backup_head_message(&head), SURVIVES_POWER_CUT, err) <
            0)
        return error_pass(err);
    return remove_unlisted(saving, head.list.hex, err);
}

static int check_is_ours(int backup, struct error *err)
{
    auto_dir DIR *listing = folder_list(backup, ".");

    for (const char *name; (name = folder_next(listing));)
        if (!text_equal(name, "objects") && !text_equal(name, "lost+found"))
            return error_say(err, EEXIST, "it holds %.100s, and no backup; choose an empty folder",
                             name);
    return 0;
}

int backup_save(int backup, const struct backup_source *sources, struct backup_totals *ret,
                struct error *err)
{
    auto_arena struct arena arena = {0};
    auto_hash_map struct hash_map by_path = {0};
    struct backup_list earlier = {0};
    bool has_earlier = file_exists(backup, BACKUP_HEAD);

    if ((has_earlier ? backup_read_list(backup, &arena, &earlier, err)
                     : check_is_ours(backup, err)) < 0)
        return error_pass(err);
    FOR_EACH (entry, earlier.entries)
        hash_map_set(&by_path, entry->path, &entry->attributes);

    auto_fd int objects = folder_make(backup, "objects", 0700, err);
    struct saving saving = {objects, &arena, &by_path};
    if (objects < 0)
        return objects;
    if (flock(objects, LOCK_EX | LOCK_NB) < 0)
        return error_say(err, EBUSY, "another backup is being written there");
    for (; sources->path; sources++) {
        if (add(&saving, *sources, err) < 0)
            return error_pass(err);
        if (has_earlier && sources->tells_whose &&
            !text_equal(sum_in(&earlier, sources->place), sum_in(&saving.list, sources->place)))
            return error_say(err, EEXIST,
                             "it holds the backup of a home with another %s; check BERTH_HOME, or "
                             "choose an empty folder",
                             sources->place);
    }
    if (commit(&saving, backup, err) < 0)
        return error_pass(err);
    *ret = saving.totals;
    return 0;
}
