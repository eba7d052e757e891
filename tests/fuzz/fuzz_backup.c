/* A backup's list of files. */
#include "protocol/config/backup_list.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_arena struct arena arena = {0};
    struct backup_list list = {0};
    struct error err;

    if (backup_list_decode(bytes_of(data, size), &arena, &list, &err) < 0)
        return 0;
    FOR_EACH (entry, list.entries) {
        if (*entry->path == '/' || text_starts_with(entry->path, "../") ||
            strstr(entry->path, "/../"))
            abort();
    }
    return 0;
}
