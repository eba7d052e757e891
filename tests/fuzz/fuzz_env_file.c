/* A file for --env-file. */
#include "cli/sandbox/text_files.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_json json_t *env = json_object();
    struct error err;

    (void)env_file_parse(bytes_of(data, size), env, &err);
    return 0;
}
