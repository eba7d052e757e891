#include "cli/text_files.h"

#include <ctype.h>

#include "base/file.h"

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
    value = trimmed(value);

    size_t length = strlen(value);
    bool is_quoted = *value == '"' || *value == '\'';
    if (is_quoted && (length < 2 || value[length - 1] != *value))
        return error_say(err, EINVAL, "the value must end with its quote, on the same line");
    if (json_object_set_new(into, name,
                            json_stringn(value + is_quoted, length - (is_quoted ? 2 : 0))) < 0)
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
