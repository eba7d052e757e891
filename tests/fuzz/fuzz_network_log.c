/* The input as each file of a network log, which is then read, archived and recovered. */
#include "lib/network_log/archive.h"
#include "lib/network_log/segments.h"
#include "lib/network_log/open_requests.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const files[] = {JOURNAL_ARCHIVE, JOURNAL_FOLDER "/3", OPEN_REQUESTS_FILE};
    char path[] = "/dev/shm/berth-fuzz-XXXXXX";
    struct error err;
    auto_fd int dir = mkdtemp(path) ? folder_open(AT_FDCWD, path, &err) : -1;

    if (dir < 0 || mkdirat(dir, JOURNAL_FOLDER, 0700) < 0)
        abort();
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (file_replace(dir, files[i], bytes_of(data, size), 0600, SURVIVES_CRASH, &err) < 0)
            abort();
    }
    json_decref(journal_read(dir, 0, 100));
    if (journal_archive_segment(dir, 3, &err) < 0)
        abort();

    struct journal *journal = journal_new(dir);
    open_requests_free(open_requests_new(dir, journal));
    journal_free(journal);
    json_decref(journal_read(dir, 1, 100));
    return tree_remove(AT_FDCWD, path, &err) < 0 ? -1 : 0;
}
