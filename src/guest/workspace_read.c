#include "guest/workspace_read.h"

#include "guest/file_walk.h"
#include "guest/paths.h"

#define SECOND_NS 1000000000LL
/* Longer than one tick of the coarse clock from which files get their times. */
#define TICK_MS 20

struct record workspace_entry_of(const struct stat *status)
{
    /* An absurd time may wrap around. That is harmless, since times are only compared for
     * equality. */
    return (struct record){
        RECORD_ENTRY,
        NULL,
        status->st_mode,
        status->st_size,
        (int64_t)((uint64_t)status->st_mtim.tv_sec * SECOND_NS + status->st_mtim.tv_nsec),
        (int64_t)((uint64_t)status->st_ctim.tv_sec * SECOND_NS + status->st_ctim.tv_nsec)};
}

static int send_if_full(struct file_request *request, struct buffer *out, struct error *err)
{
    if (out->len < LINK_CHUNK)
        return 0;
    int result = file_request_send(request, buffer_bytes(out), err);
    out->len = 0;
    return result;
}

struct scan {
    struct file_request *request;
    char *const *skipped;
    size_t skipped_count;
    struct buffer *out;
    size_t count;
};

static int compare_to_name(const void *path, const void *name)
{
    return strcmp(path, *(char *const *)name);
}

static int list_item(void *context, const struct walk_item *item, struct error *err)
{
    struct scan *scan = context;
    struct record entry = workspace_entry_of(&item->status);
    char shortened[KIB];

    entry.path = item->path + strlen(WORKSPACE_PATH "/");
    if (item->depth > WORKSPACE_DEPTH_LIMIT || strlen(entry.path) > WORKSPACE_PATH_LIMIT) {
        text_set(shortened, sizeof(shortened), entry.path);
        entry = (struct record){RECORD_REFUSED, shortened, ENAMETOOLONG};
    }
    record_append(scan->out, &entry);
    if (send_if_full(scan->request, scan->out, err) < 0)
        return error_pass(err);
    if (++scan->count > WORKSPACE_ENTRY_LIMIT)
        return WALK_STOP;
    return entry.type == RECORD_ENTRY && S_ISDIR(entry.mode) &&
                   !(scan->skipped_count && bsearch(item->path, scan->skipped, scan->skipped_count,
                                                    sizeof(char *), compare_to_name))
               ? WALK_INTO
               : WALK_PAST;
}

int workspace_scan(struct file_request *request, char *const *skipped, size_t skipped_count,
                   struct buffer *out, struct error *err)
{
    struct scan scan = {request, skipped, skipped_count, out};

    return file_walk(WORKSPACE_PATH, &(struct walker){list_item, .context = &scan}, err);
}

/* A file that shrinks meanwhile is padded. The entry that follows shows that it has changed. */
static int send_file(struct file_request *request, int fd, const struct stat *status,
                     const char *path, struct buffer *out, struct error *err)
{
    struct record content = workspace_entry_of(status);
    int64_t age_ns = clock_wall_ns() - content.changed_ns;

    /* Wait out the tick of the last write, since another write within it would not change the
     * file's times. */
    if (age_ns >= 0 && age_ns < TICK_MS * (SECOND_NS / 1000))
        clock_sleep_ms(TICK_MS);
    content.type = RECORD_CONTENT;
    record_append(out, &content);
    for (int64_t left = content.size; left;) {
        size_t wanted = min_size(left, LINK_CHUNK);
        uint8_t *into = buffer_reserve(out, wanted);
        ssize_t count = read(fd, into, wanted);

        if (count < 0)
            return path_error(err, errno, "read", path);
        if (count == 0)
            memset(into, 0, count = (ssize_t)wanted);
        buffer_commit(out, count);
        left -= count;
        if (send_if_full(request, out, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static void append_link(struct buffer *out, const struct stat *status, const char *target)
{
    struct record content = workspace_entry_of(status);

    content.type = RECORD_CONTENT;
    content.size = (int64_t)strlen(target);
    record_append(out, &content);
    buffer_append(out, bytes_of_text(target));
}

int workspace_read(struct file_request *request, int top, const struct record *record,
                   struct buffer *out, struct error *err)
{
    const char *name;
    auto_fd int folder = top < 0 ? -ENOENT : workspace_open_parent(top, record->path, &name);
    struct stat status = {0};
    int found = folder < 0                                                 ? folder
                : fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 ? 0
                                                                           : -errno;

    if (found < 0 && found != -ENOENT && found != -ENOTDIR && found != -ELOOP)
        return path_error(err, found, "look up", record->path);
    if (record->type == RECORD_READ && S_ISLNK(status.st_mode)) {
        auto_free char *target = file_link_target(folder, name);
        if (target)
            append_link(out, &status, target);
    } else if (record->type == RECORD_READ && S_ISREG(status.st_mode)) {
        auto_fd int fd = file_open_regular(folder, name, O_NOFOLLOW, record->path, &status, err);

        if (fd == -ENOENT)
            status = (struct stat){0};
        else if (fd < 0 || send_file(request, fd, &status, record->path, out, err) < 0)
            return error_pass(err);
        else if (fstat(fd, &status) < 0)
            return path_error(err, errno, "read", record->path);
    }

    struct record entry = workspace_entry_of(&status);
    record_append(out, &entry);
    return send_if_full(request, out, err);
}
