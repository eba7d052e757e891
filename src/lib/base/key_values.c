#include "lib/base/key_values.h"

#include <ctype.h>

struct key_value_reader key_value_reader_new(struct bytes text, enum key_value_syntax syntax)
{
    char *copy = bytes_to_text(bytes_skip_byte_order_mark(text));

    return (struct key_value_reader){copy, copy, syntax};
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

static bool is_quote(char character)
{
    return character == '"' || character == '\'';
}

static void cut_comment_outside_quotes(char *line)
{
    char quote = 0;

    for (char *at = line; *at; at++) {
        bool begins_word = at == line || isspace((unsigned char)at[-1]);

        if (*at == quote) {
            quote = 0;
        } else if (!quote && is_quote(*at) && (begins_word || at[-1] == '=')) {
            quote = *at;
        } else if (!quote && *at == '#' && begins_word) {
            *at = '\0';
            return;
        }
    }
}

static char *unquote(char *value)
{
    size_t length = strlen(value);

    if (length < 2 || !is_quote(value[0]) || value[length - 1] != value[0])
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

static void read_setting(char *line, struct key_value *pair)
{
    cut_comment_outside_quotes(line);
    pair->key = trim(strsep(&line, "="));
    pair->value = line ? unquote(trim(line)) : NULL;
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

static void read_variable(char *line, struct key_value *pair)
{
    char *key = strsep(&line, "=");
    bool is_in_comment = cut_comment(key);

    pair->key = trim(key);
    if (!line || is_in_comment)
        return;

    char *start = line + strspn(line, " \t");
    char *end = is_quote(*start) ? strchr(start + 1, *start) : line;
    if (end)
        (void)cut_comment(end);

    char *value = trim(line);
    if (is_quote(*value) && (!end || end[1]))
        pair->fault = end ? TEXT_FOLLOWS_QUOTE : QUOTE_IS_NOT_CLOSED;
    pair->value = pair->fault ? value : unquote(value);
}

char *key_value_trim_quotes(char *text)
{
    static const char dropped[] = " \t\r\n\"'";

    text += strspn(text, dropped);
    for (size_t length = strlen(text); length && strchr(dropped, text[length - 1]);)
        text[--length] = '\0';
    return text;
}

static void read_credential(char *line, struct key_value *pair)
{
    pair->key = key_value_trim_quotes(strsep(&line, "="));
    pair->value = line ? key_value_trim_quotes(line) : NULL;
}

bool key_value_next(struct key_value_reader *reader, struct key_value *ret)
{
    while (*reader->rest) {
        char *line = take_line(reader);
        const char *first = line + strspn(line, " \t\v\f");

        if (!*first || *first == '#')
            continue;
        *ret = (struct key_value){reader->line};
        if (reader->syntax == SYNTAX_OF_SETTINGS)
            read_setting(line, ret);
        else if (reader->syntax == SYNTAX_OF_VARIABLES)
            read_variable(line, ret);
        else
            read_credential(line, ret);
        return true;
    }
    return false;
}
