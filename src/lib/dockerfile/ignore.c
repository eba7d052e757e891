#include "lib/dockerfile/ignore.h"

#include <fnmatch.h>

#include "lib/base/utf8.h"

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

struct text_list ignore_parse(struct bytes text, struct arena *arena)
{
    auto_buffer struct buffer repaired = {0};
    struct text_list patterns = {0};

    utf8_append_repaired(&repaired, bytes_skip_byte_order_mark(text));

    char *rest = (char *)repaired.ptr;
    for (char *line; (line = strsep(&rest, "\r\n"));) {
        for (size_t length = strlen(line); length && strchr(" \t", line[length - 1]);)
            line[--length] = '\0';
        line += strspn(line, " \t");

        bool includes = *line == '!';
        auto_free char *pattern = path_simplified(line + includes + strspn(line + includes, " \t"));
        if (*line != '#' && *pattern)
            LIST_ADD(arena, &patterns, arena_format(arena, "%s%s", includes ? "!" : "", pattern));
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
    /* After a mismatch it is enough to go back to the last "**", so the time is at most quadratic.
     */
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

bool ignore_excludes(struct text_list patterns, const char *path)
{
    for (size_t i = patterns.count; i--;) {
        const char *pattern = patterns.items[i];

        if (ignore_matches(pattern + (*pattern == '!'), path))
            return *pattern != '!';
    }
    return false;
}

bool ignore_has_exceptions(struct text_list patterns)
{
    FOR_EACH (pattern, patterns) {
        if (**pattern == '!')
            return true;
    }
    return false;
}
