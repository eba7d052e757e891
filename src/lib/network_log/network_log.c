#include "lib/network_log/network_log.h"

#include <stdio.h>
#include <sys/file.h>

#include "lib/base/clock.h"
#include "lib/base/thread.h"
#include "lib/network_log/archive.h"
#include "protocol/policy/secret.h"

#define MARK_DRAFT NETWORK_LOG_UNFINISHED ".new"
#define BACKLOG_LIMIT MIB
/* Archiving is too much work to try again for each entry. */
#define ARCHIVE_RETRY_MS 1000

struct network_log {
    pthread_mutex_t lock;
    int dir;
    int mark; /* NETWORK_LOG_UNFINISHED, or -1 before the first entry */
    int fd;
    int64_t segment;
    int64_t size;
    bool may_be_torn; /* a power cut may have left half a line at the end */
    int64_t archive_retry_at;

    /* What the disk has had no room for. */
    struct buffer backlog;
    struct gap gap;
};

/* It is locked before it has its name, so that no reader takes it for a dead keeper's. */
static void mark_unfinished(struct network_log *network_log)
{
    struct error ignored;

    if (network_log->mark >= 0)
        return;
    (void)mkdirat(network_log->dir, NETWORK_LOG_FOLDER, 0700);

    auto_fd int mark = openat(network_log->dir, MARK_DRAFT, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    if (mark < 0 || flock(mark, LOCK_EX) < 0 ||
        renameat(network_log->dir, MARK_DRAFT, network_log->dir, NETWORK_LOG_UNFINISHED) < 0)
        return;
    (void)file_sync(network_log->dir, NETWORK_LOG_FOLDER, &ignored);
    network_log->mark = take_fd(&mark);
}

struct network_log *network_log_new(int dir)
{
    struct network_log *network_log = alloc_zeroed(sizeof(*network_log));

    *network_log = (struct network_log){PTHREAD_MUTEX_INITIALIZER, dir, .mark = -1, .fd = -1};
    if (file_exists(dir, NETWORK_LOG_UNFINISHED)) {
        network_log->gap = (struct gap){clock_wall_ms(), 0, true, true};
        mark_unfinished(network_log);
        (void)network_log_flush(network_log);
    }
    return network_log;
}

void network_log_free(struct network_log *network_log)
{
    if (network_log_flush(network_log) && network_log->mark >= 0 && fdatasync(network_log->fd) == 0)
        (void)unlinkat(network_log->dir, NETWORK_LOG_UNFINISHED, 0);
    buffer_free(&network_log->backlog);
    close_fd(&network_log->mark);
    close_fd(&network_log->fd);
    free(network_log);
}

static bool open_segment(struct network_log *network_log, int64_t segment)
{
    int fd = openat(network_log->dir, network_log_segment_path(segment).text,
                    O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0)
        return false;
    close_fd(&network_log->fd);
    network_log->fd = fd;
    network_log->segment = segment;
    network_log->size = lseek(fd, 0, SEEK_END);
    network_log->may_be_torn = network_log->size > 0;
    return true;
}

/* A keeper that was killed may have left a draft of the archive. */
static bool resume(struct network_log *network_log)
{
    auto_dir DIR *listing = folder_list(network_log->dir, NETWORK_LOG_FOLDER);
    int folder = listing ? dirfd(listing) : -1;
    int64_t newest = network_log_newest_segment(folder);

    for (const char *name; (name = folder_next(listing));) {
        if (text_equal(strrchr(name, '.'), ".draft"))
            (void)unlinkat(folder, name, 0);
    }
    (void)mkdirat(network_log->dir, NETWORK_LOG_FOLDER, 0700);
    return open_segment(network_log, newest ? newest : 1);
}

static bool rotate(struct network_log *network_log)
{
    int64_t oldest = network_log->segment + 1 - NETWORK_LOG_SEGMENTS_KEPT;
    struct segment_path path = network_log_segment_path(oldest);
    struct error ignored;

    if (clock_steady_ms() < network_log->archive_retry_at || fdatasync(network_log->fd) < 0)
        return false;
    if (file_exists(network_log->dir, path.text) &&
        network_log_archive_segment(network_log->dir, oldest, &ignored) < 0) {
        network_log->archive_retry_at = deadline_after(ARCHIVE_RETRY_MS);
        return false;
    }
    (void)unlinkat(network_log->dir, path.text, 0);
    return open_segment(network_log, network_log->segment + 1);
}

static bool write_lines(struct network_log *network_log, struct bytes lines)
{
    auto_buffer struct buffer text = {0};

    if ((network_log->fd < 0 && !resume(network_log)) ||
        (network_log->size >= NETWORK_LOG_SEGMENT_SIZE && !rotate(network_log)))
        return false;
    buffer_printf(&text, "%s",
                  !network_log->size         ? NETWORK_LOG_HEADER
                  : network_log->may_be_torn ? "\n"
                                             : "");
    buffer_append(&text, lines);
    if (io_write_at(network_log->fd, buffer_bytes(&text), network_log->size) < 0)
        return false;
    network_log->size += (int64_t)text.len;
    network_log->may_be_torn = false;
    return true;
}

/* The backlog only grows, so if a write fails halfway, the next one writes the same bytes at the
 * same place. */
static bool flush_locked(struct network_log *network_log)
{
    auto_buffer struct buffer line = {0};

    if (network_log->backlog.len && !write_lines(network_log, buffer_bytes(&network_log->backlog)))
        return false;
    buffer_free(&network_log->backlog);
    if (!network_log->gap.time_ms)
        return true;
    gap_append_to(&line, &network_log->gap);
    buffer_printf(&line, "\n");
    if (!write_lines(network_log, buffer_bytes(&line)))
        return false;
    network_log->gap = (struct gap){0};
    return true;
}

bool network_log_flush(struct network_log *network_log)
{
    scoped_lock(&network_log->lock);
    return flush_locked(network_log);
}

static struct network_entry bounded(const struct network_entry *given, struct arena *arena)
{
    struct network_entry entry = *given;
    const char **texts[] = {&entry.kind, &entry.verdict, &entry.host,   &entry.method, &entry.path,
                            &entry.rule, &entry.why,     &entry.wanted, &entry.hint};

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (*texts[i] && strlen(*texts[i]) > NETWORK_LOG_TEXT_LIMIT)
            *texts[i] = arena_text_of_bytes(arena, bytes_of(*texts[i], NETWORK_LOG_TEXT_LIMIT));
    }
    entry.secrets = (struct text_list){0};
    for (size_t i = 0; i < min_size(given->secrets.count, SECRET_COUNT_LIMIT); i++) {
        if (secret_is_name(given->secrets.items[i]))
            LIST_ADD(arena, &entry.secrets, given->secrets.items[i]);
    }
    entry.time_ms = clock_wall_ms();
    entry.id = entry.dropped = 0;
    entry.lost_allowed = entry.lost_refused = false;
    return entry;
}

void network_log_add(struct network_log *network_log, const struct network_entry *entry)
{
    auto_arena struct arena arena = {0};
    auto_buffer struct buffer line = {0};
    struct network_entry kept = bounded(entry, &arena);

    network_entry_encode(&kept, &line);
    buffer_printf(&line, "\n");

    scoped_lock(&network_log->lock);
    mark_unfinished(network_log);
    if (flush_locked(network_log) && write_lines(network_log, buffer_bytes(&line)))
        return;
    if (entry_is_traffic(&kept) && network_log->backlog.len + line.len <= BACKLOG_LIMIT)
        buffer_append(&network_log->backlog, buffer_bytes(&line));
    else
        gap_add(&network_log->gap, &kept, false);
}
