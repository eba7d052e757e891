#include "cli/sandbox/text_files.h"

#include <ctype.h>

#include "lib/base/file.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

int read_text_file(const char *path, struct buffer *into, struct error *err)
{
    if (file_read(AT_FDCWD, path, MIB, into, err) < 0)
        return error_pass(err);
    if (strlen(buffer_text(into)) < into->len)
        return error_say(err, EINVAL, "it is not UTF-8 text; save it as that");
    if (text_starts_with(buffer_text(into), BYTE_ORDER_MARK))
        buffer_drop_front(into, strlen(BYTE_ORDER_MARK));
    return 0;
}

static char *trimmed(char *text)
{
    size_t length = strlen(text);

    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text + strspn(text, " \t");
}

static int parse_line(char *line, json_t *into, struct error *err)
{
    char *value = line + (text_starts_with(line, "export ") ? strlen("export ") : 0);
    char *name = trimmed(strsep(&value, "="));

    if (!value || !*name || name[strspn(name, NAME_CHARACTERS)])
        return error_say(err, EINVAL, "write KEY=VALUE, where KEY has letters, digits and _");

    char *start = value + strspn(value, " \t"), *rest = value;
    bool is_quoted = *start == '"' || *start == '\'';
    if (is_quoted) {
        rest = strchr(start + 1, *start);
        if (!rest)
            return error_say(err, EINVAL, "the value must end with its quote, on the same line");
        *rest++ = '\0';
    }
    for (char *at = rest; (at = strchr(at, '#')); at++) {
        if (at > rest && isblank((unsigned char)at[-1])) {
            *at = '\0';
            break;
        }
    }
    if (is_quoted && *trimmed(rest))
        return error_say(err, EINVAL,
                         "text follows the closing quote; use the other kind of quote");
    if (json_object_set_new(into, name, json_string(is_quoted ? start + 1 : trimmed(value))) < 0)
        return error_say(err, EINVAL, "it is not UTF-8; save the file as that");
    return 0;
}

int env_file_parse(struct bytes text, json_t *into, struct error *err)
{
    auto_free char *copy = bytes_to_text(text);
    int number = 1;

    for (char *line = copy; *line; number++) {
        char *end = line + strcspn(line, "\r\n"),
             *next = end + (text_starts_with(end, "\r\n") ? 2 : *end != '\0');

        *end = '\0';
        line = trimmed(line);
        if (*line && *line != '#' && parse_line(line, into, err) < 0)
            return error_wrap(err, "line %d", number);
        line = next;
    }
    return 0;
}
