/* The input as each file of a network log, which is then read, archived and recovered. */
#include "lib/network_log/archive.h"
#include "lib/network_log/open_requests.h"
#include "lib/network_log/segments.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const files[] = {NETWORK_LOG_ARCHIVE, NETWORK_LOG_FOLDER "/3",
                                        OPEN_REQUESTS_FILE};
    char path[] = "/dev/shm/berth-fuzz-XXXXXX";
    auto_arena struct arena arena = {0};
    struct error err;
    auto_fd int dir = mkdtemp(path) ? folder_open(AT_FDCWD, path, &err) : -1;

    if (dir < 0 || mkdirat(dir, NETWORK_LOG_FOLDER, 0700) < 0)
        abort();
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (file_replace(dir, files[i], bytes_of(data, size), 0600, SURVIVES_CRASH, &err) < 0)
            abort();
    }
    (void)network_log_read(dir, 0, 100, &arena);
    if (network_log_archive_segment(dir, 3, &err) < 0)
        abort();

    struct network_log *network_log = network_log_new(dir);
    open_requests_free(open_requests_new(dir, network_log));
    network_log_free(network_log);
    (void)network_log_read(dir, 1, 100, &arena);
    return tree_remove(AT_FDCWD, path, &err) < 0 ? -1 : 0;
}
