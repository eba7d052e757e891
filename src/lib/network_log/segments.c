#include "lib/network_log/segments.h"

#include <stdio.h>

#include "lib/base/untrusted.h"
#include "protocol/policy/secret.h"

/* Twice what the room of all its groups adds up to. */
#define ARCHIVE_SIZE_LIMIT (32 * MIB)
/* More than any line. */
#define READ_SIZE (256 * KIB)

struct segment_path network_log_segment_path(int64_t segment)
{
    struct segment_path path;

    (void)snprintf(path.text, sizeof(path.text), NETWORK_LOG_FOLDER "/%lld", (long long)segment);
    return path;
}

int64_t network_log_newest_segment(int folder)
{
    auto_dir DIR *listing = folder_list(folder, ".");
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

void gap_add(struct gap *gap, const struct network_entry *entry, bool is_recorded)
{
    bool is_lost = !is_recorded && entry->port.is_set;

    if (text_equal(entry->kind, "gap"))
        gap_merge(gap, &(struct gap){entry->time_ms, entry->dropped, entry->lost_allowed,
                                     entry->lost_refused});
    else
        gap_merge(gap,
                  &(struct gap){entry->time_ms, 1, is_lost && text_equal(entry->verdict, "allowed"),
                                is_lost && text_equal(entry->verdict, "refused")});
}

struct network_entry gap_entry(const struct gap *gap)
{
    return (struct network_entry){gap->time_ms,
                                  "gap",
                                  "dropped",
                                  "",
                                  .dropped = gap->dropped,
                                  .lost_allowed = gap->lost_allowed,
                                  .lost_refused = gap->lost_refused};
}

void gap_append_to(struct buffer *into, const struct gap *gap)
{
    struct network_entry entry = gap_entry(gap);

    network_entry_encode(&entry, into);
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

static int open_file(struct walk *walk, int dir, const char *path, int64_t size_limit)
{
    struct error err;
    int fd = untrusted_open_file(dir, path, size_limit, &err);

    if (fd < 0 && fd != -ENOENT && fd != -EBADMSG)
        walk->failure = fd;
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

        /* The file may have grown since it was opened. */
        if (walk->offset > ARCHIVE_SIZE_LIMIT)
            return false;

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

/* False for a header or a torn line, and for an entry that no keeper would have written. */
static bool parse_entry(struct bytes line, struct arena *arena, struct network_entry *ret)
{
    struct error ignored;

    return network_entry_decode(line, arena, ret, &ignored) == 0 && ret->time_ms > 0 &&
           ret->secrets.count <= SECRET_COUNT_LIMIT;
}

static void visit_line(struct walk *walk, int64_t id, struct bytes line)
{
    auto_arena struct arena arena = {0};
    struct stored_entry entry = {.line = line};

    if (id <= walk->after || walk->has_ended || !parse_entry(line, &arena, &entry.fields))
        return;
    entry.fields.id = id;
    walk->has_ended = !walk->visit(walk->context, &entry);
}

/* Returns the last segment that it covers. */
static int64_t walk_archive(struct walk *walk, int fd)
{
    struct network_log_header header = {0};
    struct bytes line, digits;
    struct error ignored;

    seek_to(walk, fd, 0);
    if (next_line(walk, &line))
        (void)network_log_header_decode(line, NULL, &header, &ignored);
    while (walk->after >> NETWORK_LOG_OFFSET_BITS <= header.through && next_line(walk, &line)) {
        const uint8_t *space = memchr(line.ptr, ' ', line.len);
        if (!space || !bytes_take(&line, space - line.ptr, &digits))
            continue;

        auto_free char *text = bytes_to_text(digits);
        int64_t id;
        if (text_to_integer(text, 1, INT64_MAX, &id) && bytes_take(&line, 1, &digits))
            visit_line(walk, id, line);
    }
    return header.through;
}

/* Nothing tells what the missing segments held, so the gap has the time of the next entry. */
static bool visit_missing(struct walk *walk, int64_t id, struct bytes next)
{
    auto_arena struct arena arena = {0};
    auto_buffer struct buffer line = {0};
    struct network_entry entry = {0};

    if (!parse_entry(next, &arena, &entry))
        return false;
    gap_append_to(&line, &(struct gap){entry.time_ms, 0, true, true});
    visit_line(walk, id, buffer_bytes(&line));
    return true;
}

static void walk_segment(struct walk *walk, int fd, int64_t segment, bool follows_gap)
{
    int64_t first_id = segment << NETWORK_LOG_OFFSET_BITS;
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
    struct error ignored;
    auto_fd int folder = untrusted_open_folder(dir, NETWORK_LOG_FOLDER, &ignored);
    int64_t first = network_log_newest_segment(folder) - NETWORK_LOG_SEGMENTS_KEPT + 1;
    int segments[NETWORK_LOG_SEGMENTS_KEPT];

    for (int i = 0; i < NETWORK_LOG_SEGMENTS_KEPT; i++)
        segments[i] = first + i < 1
                          ? -1
                          : open_file(&walk, dir, network_log_segment_path(first + i).text,
                                      NETWORK_LOG_SEGMENT_LIMIT);

    auto_fd int archive = open_file(&walk, dir, NETWORK_LOG_ARCHIVE, ARCHIVE_SIZE_LIMIT);
    int64_t previous = walk_archive(&walk, archive);
    for (int i = 0; i < NETWORK_LOG_SEGMENTS_KEPT; i++) {
        auto_fd int fd = segments[i];
        int64_t segment = first + i;

        if (fd < 0 || segment <= previous || segment > last_segment)
            continue;
        if (segment >= after >> NETWORK_LOG_OFFSET_BITS)
            walk_segment(&walk, fd, segment, segment - 1 > previous);
        previous = segment;
    }
    return walk.failure;
}
