#include "lib/output/writer.h"

#include "lib/output/reader.h"

#define SMALLEST_SEGMENT (4 * KIB)

static int open_segment(struct log_writer *writer, struct log_point start, struct error *err)
{
    int fd = openat(writer->folder, segment_name(start).text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0)
        return error_set(err, errno, "extend the output log");
    close_fd(&writer->segment);
    writer->segment = fd;
    writer->segment_position = start.position;
    return 0;
}

static off_t segment_size(const struct log_writer *writer)
{
    return (off_t)(writer->end.position - writer->segment_position);
}

int log_writer_open(int folder, int64_t keep_bytes, struct log_writer *ret, struct error *err)
{
    struct log_writer writer = {folder, -1, .keep_bytes = keep_bytes, .end = {LOG_FIRST_POSITION}};
    auto_segments struct segments segments = {0};

    if (segments_list(folder, &segments, err) < 0)
        return error_pass(err);
    if (segments.count) {
        if (log_find_end(folder, &writer.end, err) < 0 ||
            open_segment(&writer, segments.starts[segments.count - 1], err) < 0)
            return error_pass(err);
        if (ftruncate(writer.segment, segment_size(&writer)) < 0) {
            error_set(err, errno, "mend the output log");
            log_writer_close(&writer);
            return error_pass(err);
        }
    }
    *ret = writer;
    return 0;
}

void log_writer_close(struct log_writer *writer)
{
    close_fd(&writer->segment);
}

static bool needs_new_segment(const struct log_writer *writer)
{
    off_t size = segment_size(writer);

    return writer->segment < 0 || size >= LARGEST_SEGMENT ||
           (size >= SMALLEST_SEGMENT && (uint64_t)size >= writer->keep_bytes / 16);
}

static int trim(struct log_writer *writer, uint64_t needed_from, struct error *err)
{
    auto_segments struct segments segments = {0};

    if (writer->end.position <= writer->keep_bytes)
        return 0;
    if (segments_list(writer->folder, &segments, err) < 0)
        return error_pass(err);

    uint64_t keep_from = min_size(writer->end.position - writer->keep_bytes, needed_from);
    for (size_t i = 1; i < segments.count && segments.starts[i].position <= keep_from; i++) {
        if (tree_remove(writer->folder, segment_name(segments.starts[i - 1]).text, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int log_append(struct log_writer *writer, struct log_entry entry, uint64_t needed_from,
               struct error *err)
{
    uint8_t header[LOG_HEADER_SIZE];
    struct iovec parts[] = {{header, sizeof(header)},
                            {(void *)entry.payload.ptr, entry.payload.len}};
    struct log_point end = writer->end;

    log_point_advance(&end, entry);
    if (end.position >> LOG_POSITION_BITS)
        return error_say(err, EFBIG, "the command has reached the limit of 256 TiB of output");
    if (needs_new_segment(writer) &&
        (trim(writer, needed_from, err) < 0 || open_segment(writer, writer->end, err) < 0))
        return error_pass(err);

    log_entry_header(entry, header);
    ssize_t put = pwritev(writer->segment, parts, COUNT_OF(parts), segment_size(writer));
    if (put != (ssize_t)(end.position - writer->end.position))
        return error_set(err, put < 0 ? errno : ENOSPC, "write the output log");
    writer->end = end;
    return 0;
}
