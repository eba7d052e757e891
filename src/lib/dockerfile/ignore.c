#include "lib/dockerfile/ignore.h"

#include <fnmatch.h>

char *path_simplified(const char *path)
{
    auto_free char *clean = alloc_zeroed(strlen(path) + 2);
    size_t length = 0;

    for (size_t size; *(path += strspn(path, "/")); path += size) {
        size = strcspn(path, "/");
        if (size == 2 && text_starts_with(path, "..")) {
            length = length ? (size_t)((char *)memrchr(clean, '/', length) - clean) : 0;
        } else if (size != 1 || *path != '.') {
            clean[length++] = '/';
            memcpy(clean + length, path, size);
            length += size;
        }
    }
    return bytes_to_text(bytes_of(clean + 1, length ? length - 1 : 0));
}

json_t *ignore_parse(struct bytes text)
{
    auto_json json_t *unicode = json_from_bytes(text);
    auto_free char *copy = text_copy(json_string_value(unicode));
    char *rest = copy + (text_starts_with(copy, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
    json_t *patterns = json_array();

    for (char *line; (line = strsep(&rest, "\r\n"));) {
        for (size_t length = strlen(line); length && strchr(" \t", line[length - 1]);)
            line[--length] = '\0';
        line += strspn(line, " \t");

        bool includes = *line == '!';
        auto_free char *pattern = path_simplified(line + includes + strspn(line + includes, " \t"));
        if (*line != '#' && *pattern)
            json_array_append_new(patterns, json_sprintf("%s%s", includes ? "!" : "", pattern));
    }
    return patterns;
}

static const char *next_step(const char *path)
{
    path = strchrnul(path, '/');
    return path + (*path == '/');
}

static bool step_matches(const char *pattern, const char *path)
{
    auto_free char *wanted = bytes_to_text(bytes_of(pattern, strcspn(pattern, "/")));
    auto_free char *name = bytes_to_text(bytes_of(path, strcspn(path, "/")));

    return fnmatch(wanted, name, 0) == 0;
}

bool ignore_matches(const char *pattern, const char *path)
{
    /* Going back only to the last "**" is enough, and keeps this quadratic. */
    const char *after_stars = NULL, *skipped_to = NULL;

    while (*pattern) {
        if (text_starts_with(pattern, "**") && pattern != after_stars) {
            /* "**.go" is "**" and then "*.go". */
            pattern = after_stars = pattern[2] == '/' ? pattern + 3 : pattern + 1;
            skipped_to = path;
        } else if (*path && step_matches(pattern, path)) {
            pattern = next_step(pattern);
            path = next_step(path);
        } else if (after_stars && *skipped_to) {
            pattern = after_stars;
            path = skipped_to = next_step(skipped_to);
        } else {
            return false;
        }
    }
    return true;
}

bool ignore_excludes(const json_t *patterns, const char *path)
{
    for (size_t i = json_array_size(patterns); i--;) {
        const char *pattern = json_string_value(json_array_get(patterns, i));

        if (ignore_matches(pattern + (*pattern == '!'), path))
            return *pattern != '!';
    }
    return false;
}

bool ignore_has_exceptions(const json_t *patterns)
{
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        if (*json_string_value(json_array_get(patterns, i)) == '!')
            return true;
    }
    return false;
}
