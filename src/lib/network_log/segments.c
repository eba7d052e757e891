#include "lib/network_log/segments.h"

#include <stdio.h>
#include <sys/file.h>

#define OFFSET_BITS 24
/* More than any line. */
#define READ_SIZE (256 * KIB)

struct segment_path network_log_segment_path(int64_t segment)
{
    struct segment_path path;

    (void)snprintf(path.text, sizeof(path.text), NETWORK_LOG_FOLDER "/%lld", (long long)segment);
    return path;
}

int64_t network_log_newest_segment(int dir)
{
    auto_dir DIR *listing = folder_list(dir, NETWORK_LOG_FOLDER);
    int64_t newest = 0, number;

    for (const char *name; (name = folder_next(listing));) {
        if (text_to_integer(name, 1, INT32_MAX, &number) && number > newest)
            newest = number;
    }
    return newest;
}

void gap_merge(struct gap *gap, const struct gap *later)
{
    gap->time_ms = later->time_ms;
    if (__builtin_add_overflow(gap->dropped, later->dropped, &gap->dropped))
        gap->dropped = INT64_MAX;
    gap->lost_allowed |= later->lost_allowed;
    gap->lost_refused |= later->lost_refused;
}

void gap_add(struct gap *gap, const json_t *entry, bool is_recorded)
{
    bool is_lost = !is_recorded && json_object_get(entry, "port");

    gap_merge(gap,
              &(struct gap){json_get_integer(entry, "time_ms", 0),
                            json_get_integer(entry, "dropped", !entry_has(entry, "kind", "gap")),
                            json_get_flag(entry, "lost_allowed",
                                          is_lost && entry_has(entry, "verdict", "allowed")),
                            json_get_flag(entry, "lost_refused",
                                          is_lost && entry_has(entry, "verdict", "refused"))});
}

void gap_append_to(struct buffer *into, const struct gap *gap)
{
    auto_json json_t *entry = json_pack(
        "{sI ss ss ss so* so* so*}", "time_ms", (json_int_t)gap->time_ms, "kind", "gap", "verdict",
        "dropped", "host", "", "dropped", gap->dropped ? json_integer(gap->dropped) : NULL,
        "lost_allowed", gap->lost_allowed ? json_true() : NULL, "lost_refused",
        gap->lost_refused ? json_true() : NULL);

    json_append_to(into, entry);
}

struct walk {
    int64_t after;
    network_log_visitor *visit;
    void *context;
    bool has_ended;
    int failure;

    /* The file that is being read. */
    int fd;
    int64_t offset; /* past the last line that was taken */
    uint8_t *piece;
    struct bytes unread;
};

static int open_file(struct walk *walk, int dir, const char *path)
{
    int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);

    if (fd < 0 && errno != ENOENT)
        walk->failure = -errno;
    return fd;
}

static void seek_to(struct walk *walk, int fd, int64_t offset)
{
    walk->fd = fd;
    walk->offset = offset;
    walk->unread = bytes_of(walk->piece, 0);
}

/* Gives only whole lines, without their newline. */
static bool next_line(struct walk *walk, struct bytes *ret)
{
    const uint8_t *end;

    if (walk->has_ended || walk->failure || walk->fd < 0)
        return false;
    while (!(end = memchr(walk->unread.ptr, '\n', walk->unread.len))) {
        /* A power cut can leave a long run of zeros. */
        walk->offset += walk->unread.len == READ_SIZE ? READ_SIZE : 0;

        ssize_t got = pread(walk->fd, walk->piece, READ_SIZE, walk->offset);
        if (got < 0)
            walk->failure = -errno;
        if (got < 0 || (got < READ_SIZE && !memchr(walk->piece, '\n', got)))
            return false;
        walk->unread = bytes_of(walk->piece, got);
    }
    if (!bytes_take(&walk->unread, end + 1 - walk->unread.ptr, ret))
        return false;
    walk->offset += (int64_t)ret->len--;
    return true;
}

static json_t *parse_line(struct bytes line)
{
    return json_loadb((const char *)line.ptr, line.len, 0, NULL);
}

/* Headers and torn lines are no entries. */
static void visit_line(struct walk *walk, int64_t id, struct bytes line)
{
    auto_json json_t *fields = id > walk->after && !walk->has_ended ? parse_line(line) : NULL;

    if (json_get_integer(fields, "time_ms", 0) > 0)
        walk->has_ended = !walk->visit(walk->context, &(struct stored_entry){id, fields, line});
}

/* Returns the last segment that it covers. */
static int64_t walk_archive(struct walk *walk, int fd)
{
    struct bytes line, digits;

    seek_to(walk, fd, 0);
    auto_json json_t *header = next_line(walk, &line) ? parse_line(line) : NULL;
    int64_t through = json_get_integer(header, "through", 0);

    while (walk->after >> OFFSET_BITS <= through && next_line(walk, &line)) {
        const uint8_t *space = memchr(line.ptr, ' ', line.len);
        if (!space || !bytes_take(&line, space - line.ptr, &digits))
            continue;

        auto_free char *text = bytes_to_text(digits);
        int64_t id;
        if (text_to_integer(text, 1, INT64_MAX, &id) && bytes_take(&line, 1, &digits))
            visit_line(walk, id, line);
    }
    return through;
}

/* Nothing tells what the missing segments held, so the gap has the time of the next entry. */
static bool visit_missing(struct walk *walk, int64_t id, struct bytes next)
{
    auto_json json_t *fields = parse_line(next);
    struct gap gap = {json_get_integer(fields, "time_ms", 0), 0, true, true};
    auto_buffer struct buffer line = {0};

    gap_append_to(&line, &gap);
    visit_line(walk, id, buffer_bytes(&line));
    return gap.time_ms > 0;
}

static void walk_segment(struct walk *walk, int fd, int64_t segment, bool follows_gap)
{
    int64_t first_id = segment << OFFSET_BITS;
    struct bytes line;

    seek_to(walk, fd, walk->after > first_id ? walk->after - first_id : 0);
    while (next_line(walk, &line)) {
        follows_gap = follows_gap && !visit_missing(walk, first_id, line);
        visit_line(walk, first_id + walk->offset, line);
    }
}

/* The archive is opened last, so it covers any segment that a keeper removes meanwhile. */
int network_log_walk(int dir, int64_t after, int64_t last_segment, network_log_visitor *visit,
                     void *context)
{
    auto_free uint8_t *piece = alloc_resize(NULL, 1, READ_SIZE);
    struct walk walk = {after, visit, context, .piece = piece};
    int64_t first = network_log_newest_segment(dir) - NETWORK_LOG_SEGMENTS_KEPT + 1;
    int segments[NETWORK_LOG_SEGMENTS_KEPT];

    for (int i = 0; i < NETWORK_LOG_SEGMENTS_KEPT; i++)
        segments[i] =
            first + i < 1 ? -1 : open_file(&walk, dir, network_log_segment_path(first + i).text);

    auto_fd int archive = open_file(&walk, dir, NETWORK_LOG_ARCHIVE);
    int64_t previous = walk_archive(&walk, archive);
    for (int i = 0; i < NETWORK_LOG_SEGMENTS_KEPT; i++) {
        auto_fd int fd = segments[i];
        int64_t segment = first + i;

        if (fd < 0 || segment <= previous || segment > last_segment)
            continue;
        if (segment >= after >> OFFSET_BITS)
            walk_segment(&walk, fd, segment, segment - 1 > previous);
        previous = segment;
    }
    return walk.failure;
}

struct page {
    json_t *entries;
    size_t limit;
};

static bool add_to_page(void *context, const struct stored_entry *entry)
{
    struct page *page = context;

    json_object_set_new(entry->fields, "id", json_integer(entry->id));
    json_array_append(page->entries, entry->fields);
    return json_array_size(page->entries) < page->limit;
}

/* The gap that the next keeper will write. Its id is below that of any entry to come. */
static void add_last_gap(int dir, int64_t after, struct page *page)
{
    auto_fd int mark = openat(dir, NETWORK_LOG_UNFINISHED, O_RDONLY | O_CLOEXEC);
    int64_t segment = network_log_newest_segment(dir);
    auto_buffer struct buffer line = {0};
    struct stat last = {0};

    if (mark < 0 || flock(mark, LOCK_SH | LOCK_NB) < 0 || fstat(mark, &last) < 0)
        return;
    (void)fstatat(dir, network_log_segment_path(segment).text, &last, 0);

    int64_t id = (segment << OFFSET_BITS) + last.st_size + 1;
    gap_append_to(&line, &(struct gap){last.st_mtime * 1000 + 999, 0, true, true});
    auto_json json_t *fields = parse_line(buffer_bytes(&line));
    if (id > after)
        (void)add_to_page(page, &(struct stored_entry){id, fields});
}

json_t *network_log_read(int dir, int64_t after, size_t limit)
{
    struct page page = {json_array(), limit};

    if (limit)
        (void)network_log_walk(dir, after, INT64_MAX, add_to_page, &page);
    if (json_array_size(page.entries) < limit)
        add_last_gap(dir, after, &page);
    return page.entries;
}
