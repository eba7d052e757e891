/* A file for --env-file. */
#include "cli/sandbox/text_files.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_arena struct arena arena = {0};
    struct text_map env = {0};
    struct error err;

    (void)env_file_parse(bytes_of(data, size), &arena, &env, &err);
    return 0;
}
