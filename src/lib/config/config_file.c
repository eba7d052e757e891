/* berth.conf: "key = value" lines, as any editor saves them. */
#include "lib/config/config.h"

#include "lib/config/home.h"
#include <ctype.h>

#define CONFIG_FILE "berth.conf"
#define CONFIG_LIMIT MIB
#define NO_BREAK_SPACE "\xc2\xa0" /* comes with text pasted from a web page */

static char *trim(char *text)
{
    char *end = text + strlen(text);

    while (end > text && isspace((unsigned char)end[-1]))
        *--end = '\0';
    return text + strspn(text, " \t");
}

static bool is_quote(char character)
{
    return character == '"' || character == '\'';
}

/* A comment starts with a # that begins a word, outside quotes. */
static void cut_comment(char *line)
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

static int parse_line(struct config *config, char *line, struct error *err)
{
    for (char *at = line; (at = strstr(at, NO_BREAK_SPACE));)
        memset(at, ' ', strlen(NO_BREAK_SPACE));
    cut_comment(line);
    char *key = trim(strsep(&line, "="));

    if (!line)
        return *key ? error_say(err, EINVAL, "expected KEY = VALUE, such as pool = 2") : 0;
    return config_set(config, key, unquote(trim(line)), err);
}

int config_parse(struct config *config, struct bytes text, struct error *err)
{
    auto_free char *copy = bytes_to_text(text);
    char *line = copy + (text_starts_with(copy, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);

    if (strlen(copy) != text.len)
        return error_say(err, EINVAL, CONFIG_FILE " is not UTF-8 text; save it as UTF-8");
    for (int number = 1; *line; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (text_starts_with(end, "\r\n") ? 2 : *end != '\0');

        *end = '\0';
        if (parse_line(config, line, err) < 0)
            return error_wrap(err, CONFIG_FILE " line %d", number);
        line = next;
    }
    return 0;
}

int config_load(int home, struct config *ret, struct error *err)
{
    auto_config struct config config = config_defaults();
    auto_buffer struct buffer text = {0};
    int result = file_read(home, home_settings_file(home), CONFIG_LIMIT, &text, err);

    if (result == -EFBIG)
        return error_say(err, EFBIG, CONFIG_FILE " is larger than 1 MiB; shorten it");
    if ((result < 0 && result != -ENOENT) || config_parse(&config, buffer_bytes(&text), err) < 0)
        return error_pass(err);
    *ret = config;
    config = (struct config){0};
    return 0;
}
