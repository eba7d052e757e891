#include "lib/policy/path.h"

#include <ctype.h>
#include <strings.h>

/* A proxy, a server and a framework may each decode once. */
#define DECODINGS 3
#define PLAIN_CHARACTERS                                                                           \
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~!$&'()+,=:@"

static struct bytes without_query(struct bytes path)
{
    const uint8_t *mark = path.len ? memchr(path.ptr, '?', path.len) : NULL;

    return mark ? bytes_of(path.ptr, mark - path.ptr) : path;
}

/* Takes a slash and what follows it, up to the next. */
static bool next_segment(struct bytes *path, struct bytes *ret)
{
    struct bytes slash;

    if (!bytes_take(path, 1, &slash))
        return false;
    const uint8_t *end = path->len ? memchr(path->ptr, '/', path->len) : NULL;
    return bytes_take(path, end ? (size_t)(end - path->ptr) : path->len, ret);
}

/* The same in a pattern, whose last slash means nothing. */
static bool next_wanted(struct bytes *pattern, struct bytes *ret)
{
    return next_segment(pattern, ret) && ret->len;
}

static bool is_star(struct bytes segment)
{
    return segment.len == 1 && segment.ptr[0] == '*';
}

static bool is_same(struct bytes a, struct bytes b)
{
    return a.len == b.len && memcmp(a.ptr, b.ptr, a.len) == 0;
}

static bool is_plain(struct bytes segment)
{
    size_t dots = 0;

    for (size_t i = 0; i < segment.len; i++) {
        if (!segment.ptr[i] || !strchr(PLAIN_CHARACTERS, segment.ptr[i]))
            return false;
        dots += segment.ptr[i] == '.';
    }
    return dots < segment.len;
}

bool path_is_pattern(const char *text)
{
    struct bytes rest = bytes_of_text(text), segment;

    if (*text != '/' || rest.len > PATH_PATTERN_LIMIT)
        return false;
    while (next_segment(&rest, &segment)) {
        if (segment.len ? !is_star(segment) && !is_plain(segment) : rest.len > 0)
            return false;
    }
    return true;
}

/* Decodes the path as the most lenient server would. */
static void decode_fully(struct bytes path, struct buffer *into)
{
    buffer_append(into, path);
    for (int round = 0; round < DECODINGS; round++) {
        size_t out = 0;
        for (size_t in = 0; in < into->len; in++, out++) {
            uint8_t *at = into->ptr + in;
            bool is_escape = *at == '%' && in + 2 < into->len && isxdigit(at[1]) && isxdigit(at[2]);
            uint8_t byte =
                is_escape ? strtol((char[]){(char)at[1], (char)at[2], 0}, NULL, 16) : *at;
            into->ptr[out] = byte == '\\' ? '/' : byte;
            in += is_escape ? 2 : 0;
        }
        into->len = out;
    }
}

/* The segment without what some server ignores: parameters, all after a NUL, and dots and spaces at
 * the end. */
static struct bytes core_of(struct bytes segment)
{
    size_t length = 0;

    while (length < segment.len && segment.ptr[length] && !strchr(";?#", segment.ptr[length]))
        length++;
    while (length && (segment.ptr[length - 1] == '.' || segment.ptr[length - 1] <= ' '))
        length--;
    return bytes_of(segment.ptr, length);
}

/* Whether some server might leave a folder that the path has entered. */
static bool may_climb(struct bytes decoded)
{
    struct bytes rest = decoded, segment;

    /* Overlong UTF-8, %uXXXX and a further layer of escapes can all spell a dot or a slash. */
    for (size_t i = 0; i < decoded.len; i++) {
        if ((decoded.ptr[i] & 0xfe) == 0xc0 ||
            (decoded.ptr[i] == '%' && i + 1 < decoded.len && strchr("uU25", decoded.ptr[i + 1])))
            return true;
    }
    while (next_segment(&rest, &segment)) {
        if (!core_of(segment).len && segment.len && memmem(segment.ptr, segment.len, "..", 2))
            return true;
    }
    return false;
}

bool path_surely_matches(const char *pattern, struct bytes path)
{
    struct bytes rest = without_query(path), left = bytes_of_text(pattern), wanted, segment;
    auto_buffer struct buffer decoded = {0};

    decode_fully(rest, &decoded);
    if (!rest.len || rest.ptr[0] != '/' || (pattern[1] && may_climb(buffer_bytes(&decoded))))
        return false;
    while (next_wanted(&left, &wanted)) {
        if (!next_segment(&rest, &segment) ||
            !(is_star(wanted) ? is_plain(segment) : is_same(wanted, segment)))
            return false;
    }
    return true;
}

static size_t count_slashes(struct bytes text)
{
    size_t count = 0;

    for (size_t i = 0; i < text.len; i++)
        count += text.ptr[i] == '/';
    return count;
}

bool path_may_match(const char *pattern, struct bytes path)
{
    struct bytes left = bytes_of_text(pattern), wanted, segment;
    auto_buffer struct buffer decoded = {0};

    path = without_query(path);
    decode_fully(path, &decoded);
    struct bytes rest = buffer_bytes(&decoded);
    /* With a hidden slash, servers disagree on what a star stands for, and where a parameter ends.
     */
    if (!path.len || path.ptr[0] != '/' || may_climb(rest) ||
        ((strchr(pattern, '*') || memchr(rest.ptr, ';', rest.len)) &&
         count_slashes(path) != count_slashes(rest)))
        return true;
    while (next_wanted(&left, &wanted)) {
        do {
            if (!next_segment(&rest, &segment))
                return false;
            segment = core_of(segment);
        } while (!segment.len);
        wanted = core_of(wanted);
        if (!is_star(wanted) &&
            (segment.len != wanted.len ||
             strncasecmp((const char *)segment.ptr, (const char *)wanted.ptr, wanted.len) != 0))
            return false;
    }
    return true;
}

bool path_pattern_includes(const char *outer, const char *inner)
{
    struct bytes wide = bytes_of_text(outer), narrow = bytes_of_text(inner), wanted, segment;

    while (next_wanted(&wide, &wanted)) {
        if (!next_wanted(&narrow, &segment) || !(is_star(wanted) || is_same(wanted, segment)))
            return false;
    }
    return true;
}
