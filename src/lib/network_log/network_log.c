#include "lib/network_log/network_log.h"

#include <stdio.h>
#include <sys/file.h>

#include "lib/base/clock.h"
#include "lib/base/thread.h"
#include "lib/network_log/archive.h"
#include "lib/network_log/segments.h"
#include "lib/policy/secrets.h"

#define MARK_DRAFT JOURNAL_UNFINISHED ".new"
#define BACKLOG_LIMIT MIB
/* Archiving is too much work to try again for each entry. */
#define ARCHIVE_RETRY_MS 1000

struct journal {
    pthread_mutex_t lock;
    int dir;
    int mark; /* JOURNAL_UNFINISHED, or -1 before the first entry */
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
static void mark_unfinished(struct journal *journal)
{
    struct error ignored;

    if (journal->mark >= 0)
        return;
    (void)mkdirat(journal->dir, JOURNAL_FOLDER, 0700);

    auto_fd int mark = openat(journal->dir, MARK_DRAFT, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    if (mark < 0 || flock(mark, LOCK_EX) < 0 ||
        renameat(journal->dir, MARK_DRAFT, journal->dir, JOURNAL_UNFINISHED) < 0)
        return;
    (void)file_sync(journal->dir, JOURNAL_FOLDER, &ignored);
    journal->mark = take_fd(&mark);
}

struct journal *journal_new(int dir)
{
    struct journal *journal = alloc_zeroed(sizeof(*journal));

    *journal = (struct journal){PTHREAD_MUTEX_INITIALIZER, dir, .mark = -1, .fd = -1};
    if (file_exists(dir, JOURNAL_UNFINISHED)) {
        journal->gap = (struct gap){clock_wall_ms(), 0, true, true};
        mark_unfinished(journal);
        (void)journal_flush(journal);
    }
    return journal;
}

void journal_free(struct journal *journal)
{
    if (journal_flush(journal) && journal->mark >= 0 && fdatasync(journal->fd) == 0)
        (void)unlinkat(journal->dir, JOURNAL_UNFINISHED, 0);
    buffer_free(&journal->backlog);
    close_fd(&journal->mark);
    close_fd(&journal->fd);
    free(journal);
}

static bool open_segment(struct journal *journal, int64_t segment)
{
    int fd = openat(journal->dir, journal_segment_path(segment).text,
                    O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0)
        return false;
    close_fd(&journal->fd);
    journal->fd = fd;
    journal->segment = segment;
    journal->size = lseek(fd, 0, SEEK_END);
    journal->may_be_torn = journal->size > 0;
    return true;
}

/* A keeper that was killed may have left a draft of the archive. */
static bool resume(struct journal *journal)
{
    auto_dir DIR *listing = folder_list(journal->dir, JOURNAL_FOLDER);
    int64_t newest = journal_newest_segment(journal->dir);

    for (const char *name; (name = folder_next(listing));) {
        if (text_equal(strrchr(name, '.'), ".draft"))
            (void)unlinkat(dirfd(listing), name, 0);
    }
    (void)mkdirat(journal->dir, JOURNAL_FOLDER, 0700);
    return open_segment(journal, newest ? newest : 1);
}

static bool rotate(struct journal *journal)
{
    int64_t oldest = journal->segment + 1 - JOURNAL_SEGMENTS_KEPT;
    struct segment_path path = journal_segment_path(oldest);
    struct error ignored;

    if (clock_steady_ms() < journal->archive_retry_at || fdatasync(journal->fd) < 0)
        return false;
    if (file_exists(journal->dir, path.text) &&
        journal_archive_segment(journal->dir, oldest, &ignored) < 0) {
        journal->archive_retry_at = deadline_after(ARCHIVE_RETRY_MS);
        return false;
    }
    (void)unlinkat(journal->dir, path.text, 0);
    return open_segment(journal, journal->segment + 1);
}

static bool write_lines(struct journal *journal, struct bytes lines)
{
    auto_buffer struct buffer text = {0};

    if ((journal->fd < 0 && !resume(journal)) ||
        (journal->size >= JOURNAL_SEGMENT_SIZE && !rotate(journal)))
        return false;
    buffer_printf(&text, "%s", !journal->size ? JOURNAL_HEADER : journal->may_be_torn ? "\n" : "");
    buffer_append(&text, lines);
    if (io_write_at(journal->fd, buffer_bytes(&text), journal->size) < 0)
        return false;
    journal->size += (int64_t)text.len;
    journal->may_be_torn = false;
    return true;
}

/* The backlog only grows, so a part that was written is written again at the same place. */
static bool flush_locked(struct journal *journal)
{
    auto_buffer struct buffer line = {0};

    if (journal->backlog.len && !write_lines(journal, buffer_bytes(&journal->backlog)))
        return false;
    buffer_free(&journal->backlog);
    if (!journal->gap.time_ms)
        return true;
    gap_append_to(&line, &journal->gap);
    buffer_printf(&line, "\n");
    if (!write_lines(journal, buffer_bytes(&line)))
        return false;
    journal->gap = (struct gap){0};
    return true;
}

bool journal_flush(struct journal *journal)
{
    scoped_lock(&journal->lock);
    return flush_locked(journal);
}

static json_t *bounded_text(const json_t *text)
{
    return json_from_bytes(
        bytes_of(json_string_value(text), min_size(json_string_length(text), JOURNAL_TEXT_LIMIT)));
}

static json_t *known_fields(const json_t *entry)
{
    static const char *const texts[] = {"kind", "verdict", "host",   "method", "path",
                                        "rule", "why",     "wanted", "hint"};
    static const char *const numbers[] = {"port", "connection", "status", "sent", "received"};
    const json_t *secrets = json_object_get(entry, "secrets");
    json_t *kept = json_pack("{sI}", "time_ms", (json_int_t)clock_wall_ms());
    auto_json json_t *names = json_array();

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (json_is_string(json_object_get(entry, texts[i])))
            json_object_set_new(kept, texts[i], bounded_text(json_object_get(entry, texts[i])));
    }
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (json_get_integer(entry, numbers[i], -1) >= 0)
            json_object_set(kept, numbers[i], json_object_get(entry, numbers[i]));
    }
    for (size_t i = 0; i < min_size(json_array_size(secrets), SECRET_COUNT_LIMIT); i++) {
        const char *name = json_string_value(json_array_get(secrets, i));
        if (name && secret_is_name(name))
            json_array_append_new(names, json_string(name));
    }
    if (json_array_size(names))
        json_object_set(kept, "secrets", names);
    if (json_get_flag(entry, "masked", false))
        json_object_set_new(kept, "masked", json_true());
    return kept;
}

void journal_add(struct journal *journal, const json_t *entry)
{
    auto_json json_t *kept = known_fields(entry);
    auto_buffer struct buffer line = {0};

    json_append_to(&line, kept);
    buffer_printf(&line, "\n");

    scoped_lock(&journal->lock);
    mark_unfinished(journal);
    if (flush_locked(journal) && write_lines(journal, buffer_bytes(&line)))
        return;
    if (entry_is_traffic(kept) && journal->backlog.len + line.len <= BACKLOG_LIMIT)
        buffer_append(&journal->backlog, buffer_bytes(&line));
    else
        gap_add(&journal->gap, kept, false);
}
