/* A Dockerfile, its words, and a .dockerignore. */
#include "lib/dockerfile/dockerfile.h"
#include "lib/dockerfile/ignore.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *text = bytes_to_text(bytes_of(data, size));
    auto_json json_t *variables = json_pack("{ss ss}", "A", "a.b c", "B", "");
    auto_json json_t *patterns = ignore_parse(bytes_of(data, size));
    auto_json json_t *words = words_split(text, '\\');
    auto_json json_t *parsed = NULL;
    auto_free char *expanded = NULL;
    auto_free char *path = path_simplified(text);
    struct error err;

    (void)dockerfile_parse(bytes_of(data, size), &parsed, &err);
    (void)word_expand(text, &(struct expansion){variables, '\\', size % 2}, &expanded, &err);
    (void)ignore_excludes(patterns, "a/b.c/d");
    if (*path == '/' || strstr(path, "/../") || text_starts_with(path, "../"))
        abort();
    return 0;
}
