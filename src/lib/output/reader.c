#include "lib/output/reader.h"

#include "lib/base/untrusted.h"

#define READ_AHEAD (128 * KIB)

struct log_reader log_reader_new(int folder)
{
    return (struct log_reader){.folder = folder, .segment = -1, .at = {LOG_FIRST_POSITION}};
}

void log_reader_free(struct log_reader *reader)
{
    close_fd(&reader->segment);
    buffer_free(&reader->ahead);
}

static void move_to(struct log_reader *reader, struct log_point point)
{
    close_fd(&reader->segment);
    reader->at = point;
    reader->ahead.len = reader->consumed = 0;
}

/* 0 if the segment was dropped since it was listed, or is not a file that a writer could have made.
 */
static int enter_segment(struct log_reader *reader, struct log_point start, struct error *err)
{
    move_to(reader, start);
    reader->segment_position = start.position;

    int fd =
        untrusted_open_file(reader->folder, segment_name(start).text, 2 * LARGEST_SEGMENT, err);
    if (fd < 0)
        return fd == -ENOENT || fd == -EBADMSG ? 0 : error_set(err, fd, "open the output log");
    reader->segment = fd;
    return 1;
}

/* 0 if the segment has no more. */
static int read_ahead(struct log_reader *reader, uint64_t end, struct error *err)
{
    buffer_drop_front(&reader->ahead, reader->consumed);
    reader->consumed = 0;

    uint64_t from = reader->at.position + reader->ahead.len;
    size_t wanted = from < end ? min_size(end - from, READ_AHEAD) : 0;
    ssize_t got = pread(reader->segment, buffer_reserve(&reader->ahead, wanted), wanted,
                        (off_t)(from - reader->segment_position));
    if (got < 0)
        return error_set(err, errno, "read the output log");
    buffer_commit(&reader->ahead, got);
    return got > 0;
}

/* 0 after the segment's last whole entry. */
static int next_in_segment(struct log_reader *reader, uint64_t end, struct log_entry *ret,
                           struct error *err)
{
    int more = reader->segment >= 0;

    while (more > 0) {
        struct bytes rest = buffer_bytes(&reader->ahead), consumed;
        int result =
            bytes_take(&rest, reader->consumed, &consumed) ? log_entry_take(&rest, ret) : -EBADMSG;
        if (result == 0) {
            reader->consumed = reader->ahead.len - rest.len;
            log_point_advance(&reader->at, *ret);
            return 1;
        }
        more = result == -EAGAIN ? read_ahead(reader, end, err) : 0;
    }
    return more;
}

/* Goes to the first segment from here on that was not tried yet, or else to the end. */
static int enter_next_segment(struct log_reader *reader, uint64_t end, struct error *err)
{
    auto_segments struct segments segments = {0};

    if (segments_list(reader->folder, &segments, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < segments.count; i++) {
        struct log_point start = segments.starts[i];
        if (start.position >= reader->at.position && start.position > reader->segment_position &&
            start.position <= end)
            return enter_segment(reader, start, err);
    }
    move_to(reader, (struct log_point){end, reader->at.seq, reader->at.guest_offset});
    return 0;
}

int log_reader_next(struct log_reader *reader, uint64_t end, struct log_entry *ret,
                    struct error *err)
{
    uint64_t position = reader->at.position;

    while (position < end) {
        int result = next_in_segment(reader, end, ret, err);
        if (result)
            return result;
        if (enter_next_segment(reader, end, err) < 0)
            return error_pass(err);
        if (reader->at.position != position) {
            *ret = (struct log_entry){.kind = LOG_GAP};
            return 1;
        }
    }
    return 0;
}

/* Stops at the position, or at the last whole entry before it. */
static int walk_segment(struct log_reader *reader, struct log_point start, uint64_t position,
                        struct error *err)
{
    struct log_entry entry;
    int more = enter_segment(reader, start, err);

    while (more > 0)
        more = next_in_segment(reader, position, &entry, err);
    return more;
}

int log_reader_seek(struct log_reader *reader, uint64_t position, uint64_t end, struct error *err)
{
    auto_segments struct segments segments = {0};
    size_t before = 0;

    if (segments_list(reader->folder, &segments, err) < 0)
        return error_pass(err);
    while (before < segments.count && segments.starts[before].position <= position)
        before++;

    if (position >= LOG_FIRST_POSITION && position <= end) {
        if (before && walk_segment(reader, segments.starts[before - 1], position, err) < 0)
            return error_pass(err);
        if (!before || reader->segment < 0)
            move_to(reader, (struct log_point){position});
        if (reader->at.position == position)
            return 1;
    }
    reader->segment_position = 0;
    move_to(reader, segments.count ? segments.starts[0] : (struct log_point){LOG_FIRST_POSITION});
    return 0;
}

int log_find_end(int folder, struct log_point *ret, struct error *err)
{
    auto_log_reader struct log_reader reader = log_reader_new(folder);
    auto_segments struct segments segments = {0};

    if (segments_list(folder, &segments, err) < 0 ||
        (segments.count &&
         walk_segment(&reader, segments.starts[segments.count - 1], UINT64_MAX, err) < 0))
        return error_pass(err);
    *ret = reader.at;
    return 0;
}
