/* A backup's list of files. */
#include "cli/backup/backup.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_json json_t *list = NULL;
    struct error err;
    const char *path;
    json_t *entry;

    if (json_parse(bytes_of(data, size), &list, &err) < 0 || backup_check_list(list, &err) < 0)
        return 0;
    json_object_foreach (list, path, entry)
        if (*path == '/' || text_starts_with(path, "../") || strstr(path, "/../"))
            abort();
    return 0;
}
