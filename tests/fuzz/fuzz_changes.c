#include "keeper/worker/diff.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_json json_t *changes = review_parse_changes(bytes_of(data, size));

    for (size_t i = 0; i < json_array_size(changes); i++) {
        const char *path = json_get_text(json_array_get(changes, i), "path", "");
        if (*path != '/' || strstr(path, "/../") || strstr(path, "//"))
            abort();
    }
    return 0;
}
