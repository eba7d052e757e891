#include "lib/http/target.h"

#include <ctype.h>
#include <strings.h>

enum part {
    PART_PATH,
    PART_QUERY
};

static int decode(const char *text, size_t length, enum part part, struct buffer *into,
                  struct error *err)
{
    for (size_t i = 0; i < length; i++) {
        uint8_t byte = part == PART_QUERY && text[i] == '+' ? ' ' : text[i];

        if (byte == '%') {
            if (length - i < 3 || !isxdigit((uint8_t)text[i + 1]) ||
                !isxdigit((uint8_t)text[i + 2]))
                return error_say(err, EBADMSG, "the URL has a %% without two hex digits after it");
            uint8_t meant = (uint8_t)strtol((char[]){text[i + 1], text[i + 2], 0}, NULL, 16);
            if (!meant)
                return error_say(err, EBADMSG, "the URL holds a NUL (%%00)");
            if (part == PART_QUERY || meant != '/') {
                byte = meant;
                i += 2;
            }
        }
        buffer_append_integer(into, 1, byte);
    }
    if (part == PART_QUERY)
        buffer_append_integer(into, 1, 0);
    return 0;
}

/* Clients of a proxy put the scheme and the host in front. */
static const char *skip_origin(const char *text)
{
    if (strncasecmp(text, "http://", 7) != 0 && strncasecmp(text, "https://", 8) != 0)
        return text;
    text = strchr(text, '/') + 2;
    return text + strcspn(text, "/?#");
}

int http_target_parse(const char *text, struct http_target *ret, struct error *err)
{
    text = skip_origin(text);
    size_t length = strcspn(text, "?#");

    *ret = (struct http_target){0};
    if (decode(text, length, PART_PATH, &ret->path, err) < 0)
        return error_pass(err);
    for (text += length; *text && *text != '#'; text += length) {
        length = strcspn(++text, "&#");
        size_t name_length = strcspn(text, "=&#");
        size_t value_start = min_size(name_length + 1, length);

        if (decode(text, name_length, PART_QUERY, &ret->query, err) < 0 ||
            decode(text + value_start, length - value_start, PART_QUERY, &ret->query, err) < 0)
            return error_pass(err);
    }
    return 0;
}

void http_target_free(struct http_target *target)
{
    buffer_free(&target->path);
    buffer_free(&target->query);
}

const char *http_query_next(const struct http_target *target, size_t *position,
                            const char **ret_value)
{
    if (*position >= target->query.len)
        return NULL;

    const char *name = buffer_text(&target->query) + *position;
    *ret_value = name + strlen(name) + 1;
    *position += strlen(name) + strlen(*ret_value) + 2;
    return name;
}

static const char *next_value(const struct http_target *target, const char *name, size_t *offset)
{
    for (const char *key, *value; (key = http_query_next(target, offset, &value));) {
        if (text_equal(key, name))
            return value;
    }
    return NULL;
}

const char *http_query_at(const struct http_target *target, const char *name, size_t skipped)
{
    size_t offset = 0;

    while (skipped && next_value(target, name, &offset))
        skipped--;
    return next_value(target, name, &offset);
}

const char *http_query(const struct http_target *target, const char *name)
{
    return http_query_at(target, name, 0);
}

size_t http_query_count(const struct http_target *target, const char *name)
{
    size_t count = 0;

    for (size_t offset = 0; next_value(target, name, &offset);)
        count++;
    return count;
}
