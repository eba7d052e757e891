/* The input is a log's only segment, and also the payloads of entries that are appended to it. */
#include "lib/output/reader.h"
#include "lib/output/writer.h"

static void check(bool holds)
{
    if (!holds)
        abort();
}

static void read_all(int folder, uint64_t cursor, uint64_t end)
{
    auto_log_reader struct log_reader reader = log_reader_new(folder);
    struct log_entry entry;
    struct error err;

    check(log_reader_seek(&reader, cursor, end, &err) >= 0);
    for (uint64_t before = reader.at.position; log_reader_next(&reader, end, &entry, &err) > 0;
         before = reader.at.position)
        check(reader.at.position > before);
    check(reader.at.position == end);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char path[] = "/tmp/berth-fuzz-XXXXXX";
    struct bytes in = bytes_of(data, size);
    struct log_entry entry = {LOG_STDOUT};
    struct log_writer writer;
    struct error err;
    uint64_t cursor, length;

    if (!bytes_take_integer(&in, 2, &cursor))
        return 0;
    check(mkdtemp(path));
    auto_fd int folder = folder_open(AT_FDCWD, path, &err);
    check(file_replace(folder, segment_name((struct log_point){LOG_FIRST_POSITION}).text, in, 0600,
                       SURVIVES_CRASH, &err) == 0);
    read_all(folder, cursor, LOG_FIRST_POSITION + in.len);

    check(log_writer_open(folder, KIB, &writer, &err) == 0);
    while (bytes_take_integer(&in, 1, &length) && bytes_take(&in, length + 1, &entry.payload))
        check(log_append(&writer, entry, UINT64_MAX, &err) == 0);
    read_all(folder, cursor, writer.end.position);
    log_writer_close(&writer);
    check(tree_remove(AT_FDCWD, path, &err) == 0);
    return 0;
}
