#include "lib/http/reply_head.h"

#include <ctype.h>
#include <errno.h>

#define VERSION_PREFIX "HTTP/1."

/* Takes what comes before the separator, and the separator. */
static bool take_until(struct bytes *in, const char *separator, struct bytes *ret)
{
    const uint8_t *found = in->len ? memmem(in->ptr, in->len, separator, strlen(separator)) : NULL;
    struct bytes skipped;

    return found && bytes_take(in, found - in->ptr, ret) &&
           bytes_take(in, strlen(separator), &skipped);
}

static struct bytes trim(struct bytes text)
{
    while (text.len && isblank(text.ptr[text.len - 1]))
        text.len--;
    for (struct bytes blank; text.len && isblank(text.ptr[0]) && bytes_take(&text, 1, &blank);)
        continue;
    return text;
}

static bool read_number(struct bytes digits, int64_t least, int64_t most, int64_t *ret)
{
    auto_free char *text = bytes_to_text(digits);

    return strspn(text, "0123456789") == digits.len && text_to_integer(text, least, most, ret);
}

static bool read_status(struct bytes head, int64_t *ret)
{
    struct bytes line, version, digits;

    if (!take_until(&head, "\r\n", &line) || !take_until(&line, " ", &version) ||
        version.len != strlen(VERSION_PREFIX) + 1 ||
        memcmp(version.ptr, VERSION_PREFIX, strlen(VERSION_PREFIX)) != 0)
        return false;
    line = trim(line);
    return bytes_take(&line, 3, &digits) && (!line.len || isblank(line.ptr[0])) &&
           read_number(digits, 100, 999, ret);
}

bool reply_head_field(const struct reply_head *head, const char *name, struct bytes *ret)
{
    struct bytes rest = head->text, line, found;

    (void)take_until(&rest, "\r\n", &line);
    while (take_until(&rest, "\r\n", &line)) {
        if (take_until(&line, ":", &found) && found.len == strlen(name) &&
            strncasecmp((const char *)found.ptr, name, found.len) == 0) {
            *ret = trim(line);
            return true;
        }
    }
    return false;
}

int reply_head_take(struct bytes *in, struct reply_head *ret)
{
    struct bytes rest = *in, lines, length;
    int64_t status;

    if (!take_until(&rest, "\r\n\r\n", &lines))
        return 0;

    struct reply_head head = {.text = bytes_of(in->ptr, in->len - rest.len)};
    if (!read_status(head.text, &status) ||
        (reply_head_field(&head, "Content-Length", &length) &&
         !read_number(length, 0, INT64_MAX, &head.content_length)))
        return -EPROTO;
    head.status = (int)status;
    *ret = head;
    *in = rest;
    return 1;
}
