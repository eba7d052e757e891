/* The stream inside a bundle. */
#include "node/bucket/archive.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct archive_reader reader = {0};
    struct archive_record record;
    int64_t file_size = 0;

    for (struct bytes in = bytes_of(data, size); archive_take(&reader, &in, &record) > 0;) {
        auto_free char *path = bytes_to_text(record.payload);

        if (record.type == ARCHIVE_BLOCKS) {
            if (record.place < 0 || record.place + (int64_t)record.payload.len > file_size)
                abort();
        } else if (record.type != ARCHIVE_END) {
            file_size = record.type == ARCHIVE_FILE ? record.place : 0;
            if (*path &&
                (*path != '/' || strstr(path, "/../") || text_equal(strrchr(path, '/'), "/..")))
                abort();
        }
    }
    return 0;
}
