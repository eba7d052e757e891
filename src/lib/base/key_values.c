#include "lib/base/key_values.h"

#include <ctype.h>

struct key_value_reader key_value_reader_new(struct bytes text)
{
    char *copy = bytes_to_text(bytes_skip_byte_order_mark(text));

    return (struct key_value_reader){copy, copy};
}

void key_value_reader_free(struct key_value_reader *reader)
{
    free(take_pointer(reader->text));
}

static char *take_line(struct key_value_reader *reader)
{
    char *line = reader->rest, *end = line + strcspn(line, "\r\n");

    reader->rest = end + (text_starts_with(end, "\r\n") ? 2 : *end != '\0');
    reader->line++;
    *end = '\0';
    return line;
}

static char *trim(char *text)
{
    size_t length = strlen(text);

    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text + strspn(text, " \t");
}

/* Cuts the text at a # that follows a blank. True if there was one. */
static bool cut_comment(char *text)
{
    for (char *at = text; (at = strchr(at, '#')); at++) {
        if (at > text && isblank((unsigned char)at[-1])) {
            *at = '\0';
            return true;
        }
    }
    return false;
}

static void read_value(char *text, struct key_value *pair)
{
    char *start = text + strspn(text, " \t");
    char quote = *start;

    if (quote != '"' && quote != '\'') {
        (void)cut_comment(text);
        pair->value = trim(text);
        return;
    }

    char *closing = strchr(start + 1, quote);
    if (closing)
        (void)cut_comment(closing);

    char *last = start + strlen(trim(start)) - 1;
    pair->fault = !closing         ? QUOTE_IS_NOT_CLOSED
                  : last > closing ? TEXT_FOLLOWS_QUOTE
                                   : QUOTING_IS_SOUND;
    if (closing && *last == quote) {
        *last = '\0';
        start++;
    }
    pair->value = start;
}

bool key_value_next(struct key_value_reader *reader, struct key_value *ret)
{
    while (*reader->rest) {
        char *value = trim(take_line(reader));

        if (!*value || *value == '#')
            continue;

        char *key = strsep(&value, "=");
        bool is_in_comment = cut_comment(key);
        *ret = (struct key_value){reader->line, trim(key)};
        if (value && !is_in_comment)
            read_value(value, ret);
        return true;
    }
    return false;
}
