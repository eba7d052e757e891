#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "cli/backup/backup.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/io.h"
#include "lib/image/catalog.h"

#define DRAFT "draft"

struct saving {
    int objects;
    json_t *earlier, *list;
    struct backup_totals totals;
};

static bool has_object(const struct saving *saving, const char *sum, off_t size)
{
    struct stat status;

    return fstatat(saving->objects, sum, &status, 0) == 0 && status.st_size == size;
}

/* A backup that took over a damaged object would succeed, and then not restore. */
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
    /* One that is there is replaced all the same, in case it is damaged. */
    saving->totals.new_bytes += has_object(saving, sum, size) ? 0 : poured;
    return fsync(draft) < 0 || renameat(saving->objects, DRAFT, saving->objects, sum) < 0 ? -errno
                                                                                          : 0;
}

/* One that has the size and the time that it had before is not copied again. */
static int add_file(struct saving *saving, struct backup_source source, const struct stat *status,
                    json_t *entry, struct error *err)
{
    const json_t *earlier = json_object_get(saving->earlier, source.place);
    int64_t written_ns = status->st_mtim.tv_sec * INT64_C(1000000000) + status->st_mtim.tv_nsec;
    char sum[DIGEST_SIZE];

    text_set(sum, sizeof(sum), json_get_text(earlier, "sum", ""));
    if (json_get_integer(earlier, "written_ns", -1) != written_ns ||
        !has_object(saving, sum, status->st_size) || !is_whole(saving, sum)) {
        auto_fd int fd =
            openat(source.dir, source.path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        int result = fd < 0 ? -errno : store(saving, fd, status->st_size, sum);

        if (result < 0)
            return error_set(err, result, "back up %s", source.place);
    }
    saving->totals.files++;
    return json_object_update_new(entry, json_pack("{ss sI sI}", "sum", sum, "size",
                                                   (json_int_t)status->st_size, "written_ns",
                                                   (json_int_t)written_ns));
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

    json_t *entry = json_pack("{si}", "mode", (int)(status.st_mode & ACCESSPERMS));
    if (json_object_set_new(saving->list, source.place, entry) < 0)
        return error_say(err, EINVAL, "a name in the home is not UTF-8: %s", source.place);
    if (S_ISREG(status.st_mode))
        return add_file(saving, source, &status, entry, err);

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

static const char *sum_in(const json_t *list, const char *place)
{
    return json_get_text(json_object_get(list, place), "sum", "");
}

static int remove_unlisted(const struct saving *saving, const char *list_sum, struct error *err)
{
    auto_json json_t *needed = json_pack("{sb}", list_sum, true);
    auto_dir DIR *listing = folder_list(saving->objects, ".");
    const char *path;
    json_t *entry;

    json_object_foreach (saving->list, path, entry)
        json_object_set_new(needed, json_get_text(entry, "sum", ""), json_true());
    for (const char *name; (name = folder_next(listing));)
        if ((digest_is_valid(name) || text_equal(name, DRAFT)) && !json_object_get(needed, name) &&
            tree_remove(saving->objects, name, err) < 0)
            return error_pass(err);
    return 0;
}

static int commit(struct saving *saving, int backup, struct error *err)
{
    auto_fd int fd = memfd_create("list", MFD_CLOEXEC);
    auto_buffer struct buffer text = {0};
    char sum[DIGEST_SIZE];

    json_append_to(&text, saving->list);
    int result = io_write_all(fd, buffer_bytes(&text), 0);
    if (result < 0 || (result = store(saving, fd, (off_t)text.len, sum)) < 0)
        return error_set(err, result, "write the list of files");

    auto_json json_t *head = json_pack("{si sI ss}", "format", BACKUP_FORMAT, "created_at_ms",
                                       (json_int_t)clock_wall_ms(), "list", sum);
    if (file_sync(backup, "objects", err) < 0 ||
        json_write_file(backup, BACKUP_HEAD, head, SURVIVES_POWER_CUT, err) < 0)
        return error_pass(err);
    return remove_unlisted(saving, sum, err);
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
    auto_json json_t *earlier = NULL, *list = json_object();

    if ((file_exists(backup, BACKUP_HEAD) ? backup_read_list(backup, &earlier, err)
                                          : check_is_ours(backup, err)) < 0)
        return error_pass(err);

    auto_fd int objects = folder_make(backup, "objects", 0700, err);
    struct saving saving = {objects, earlier, list};
    if (objects < 0)
        return objects;
    if (flock(objects, LOCK_EX | LOCK_NB) < 0)
        return error_say(err, EBUSY, "another backup is being written there");
    for (; sources->path; sources++) {
        if (add(&saving, *sources, err) < 0)
            return error_pass(err);
        if (earlier && sources->tells_whose &&
            !text_equal(sum_in(earlier, sources->place), sum_in(list, sources->place)))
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
