#include "network/journal.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/thread.h"
#include "policy/secrets.h"

#define HEADER "{\"format\":1}\n"
/* An id is the segment's number, and then the offset at which the entry ends. */
#define OFFSET_BITS 24
#define READ_SIZE (2 * MIB)

struct journal {
    pthread_mutex_t lock;
    int dir;
    int fd;
    int64_t segment;
    int64_t size;
};

struct segment_path {
    char text[64];
};

static struct segment_path path_of(int64_t segment)
{
    struct segment_path path;

    (void)snprintf(path.text, sizeof(path.text), JOURNAL_FOLDER "/%lld", (long long)segment);
    return path;
}

/* Segments count from 1, so 0 is none. */
static int64_t newest_segment(int dir)
{
    auto_dir DIR *listing = folder_list(dir, JOURNAL_FOLDER);
    int64_t newest = 0, number;

    for (const char *name; (name = folder_next(listing));) {
        if (text_to_integer(name, 1, INT32_MAX, &number) && number > newest)
            newest = number;
    }
    return newest;
}

struct journal *journal_new(int dir)
{
    struct journal *journal = alloc_zeroed(sizeof(*journal));

    *journal = (struct journal){PTHREAD_MUTEX_INITIALIZER, dir, .fd = -1};
    return journal;
}

void journal_free(struct journal *journal)
{
    close_fd(&journal->fd);
    free(journal);
}

static void open_segment(struct journal *journal, int64_t segment)
{
    close_fd(&journal->fd);
    (void)mkdirat(journal->dir, JOURNAL_FOLDER, 0700);
    (void)unlinkat(journal->dir, path_of(segment - JOURNAL_SEGMENTS_KEPT).text, 0);
    journal->segment = segment;
    journal->fd = openat(journal->dir, path_of(segment).text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    journal->size = lseek(journal->fd, 0, SEEK_END);
}

static json_t *bounded_text(const json_t *text)
{
    return json_from_bytes(
        bytes_of(json_string_value(text), min_size(json_string_length(text), JOURNAL_TEXT_LIMIT)));
}

static json_t *known_fields(const json_t *entry)
{
    static const char *const texts[] = {"kind", "verdict", "host", "method",
                                        "path", "rule",    "why",  "wanted"};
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

    scoped_lock(&journal->lock);
    bool resumes = journal->fd < 0;
    if (resumes) {
        int64_t newest = newest_segment(journal->dir);
        open_segment(journal, newest ? newest : 1);
    }
    if (journal->size >= JOURNAL_SEGMENT_SIZE)
        open_segment(journal, journal->segment + 1);
    /* A power cut may have torn the last line. */
    buffer_printf(&line, "%s", journal->size == 0 ? HEADER : resumes ? "\n" : "");
    json_append_to(&line, kept);
    buffer_printf(&line, "\n");
    if (pwrite(journal->fd, line.ptr, line.len, journal->size) == (ssize_t)line.len)
        journal->size += (int64_t)line.len;
}

/* Gives the offset past the last whole line that it took. */
static int64_t read_piece(int fd, int64_t segment, int64_t offset, size_t limit, json_t *entries)
{
    auto_free char *text = alloc_resize(NULL, 1, READ_SIZE);
    ssize_t got = pread(fd, text, READ_SIZE, offset);
    const char *at = text, *end;

    while (got > 0 && json_array_size(entries) < limit &&
           (end = memchr(at, '\n', text + got - at))) {
        auto_json json_t *entry = json_loadb(at, end - at, 0, NULL);

        at = end + 1;
        if (!json_object_get(entry, "time_ms"))
            continue;
        json_object_set_new(entry, "id",
                            json_integer((segment << OFFSET_BITS) + offset + (at - text)));
        json_array_append(entries, entry);
    }
    return offset + (at - text);
}

json_t *journal_read(int dir, int64_t after, size_t limit)
{
    int64_t newest = newest_segment(dir);
    int64_t segment = after >> OFFSET_BITS, offset = after & ((1 << OFFSET_BITS) - 1);
    json_t *entries = json_array();

    if (segment <= newest - JOURNAL_SEGMENTS_KEPT) {
        segment = newest - JOURNAL_SEGMENTS_KEPT + 1;
        offset = 0;
    }
    for (; segment <= newest; segment++, offset = 0) {
        auto_fd int fd = openat(dir, path_of(segment).text, O_RDONLY | O_CLOEXEC);
        int64_t earlier = -1;

        while (fd >= 0 && offset != earlier && json_array_size(entries) < limit) {
            earlier = offset;
            offset = read_piece(fd, segment, offset, limit, entries);
        }
    }
    return entries;
}
