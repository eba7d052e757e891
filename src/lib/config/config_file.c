/* berth.conf: "key = value" lines, as any editor saves them. */
#include "lib/config/config.h"

#include "lib/base/key_values.h"
#include "lib/config/home.h"

#define CONFIG_FILE "berth.conf"
#define CONFIG_LIMIT MIB
#define NO_BREAK_SPACE "\xc2\xa0"

static int set_pair(struct config *config, const struct key_value *pair, struct error *err)
{
    /* Text pasted from a web page has them, and one would become an unseen part of a name or a
     * path. */
    if (strstr(pair->key, NO_BREAK_SPACE) || (pair->value && strstr(pair->value, NO_BREAK_SPACE)))
        return error_say(err, EINVAL, "it has a no-break space; type a plain one in its place");
    if (!pair->value)
        return error_say(err, EINVAL, "expected KEY = VALUE, such as pool = 2");
    return config_set(config, pair->key, pair->value, err);
}

int config_parse(struct config *config, struct bytes text, struct error *err)
{
    auto_key_value_reader struct key_value_reader reader =
        key_value_reader_new(text, SYNTAX_OF_SETTINGS);

    if (text.len && memchr(text.ptr, '\0', text.len))
        return error_say(err, EINVAL, CONFIG_FILE " is not UTF-8 text; save it as UTF-8");
    for (struct key_value pair; key_value_next(&reader, &pair);) {
        if (set_pair(config, &pair, err) < 0)
            return error_wrap(err, CONFIG_FILE " line %d", pair.line);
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
