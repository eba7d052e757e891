/* A Dockerfile, its words, and a .dockerignore. */
#include "lib/dockerfile/dockerfile.h"
#include "lib/dockerfile/ignore.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *text = bytes_to_text(bytes_of(data, size));
    auto_arena struct arena arena = {0};
    auto_variables struct variables variables = {0};
    struct text_list patterns = ignore_parse(bytes_of(data, size), &arena);
    struct dockerfile parsed = {0};
    auto_free char *expanded = NULL;
    auto_free char *path = path_simplified(text);
    struct error err;

    variables_set(&variables, "A", "a.b c");
    variables_set(&variables, "B", "");
    (void)words_split(text, '\\', &arena);
    (void)dockerfile_parse(bytes_of(data, size), &arena, &parsed, &err);
    (void)word_expand(text, &(struct expansion){&variables, NULL, '\\', size % 2}, &expanded, &err);
    (void)ignore_excludes(patterns, "a/b.c/d");
    if (*path == '/' || strstr(path, "/../") || text_starts_with(path, "../"))
        abort();
    return 0;
}
