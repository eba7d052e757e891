#include "cli/terminal/detach_keys.h"

#include <ctype.h>
#include <strings.h>

static bool parse_key(const char *name, uint8_t *ret)
{
    bool control = strncasecmp(name, "ctrl-", strlen("ctrl-")) == 0;
    const char *key = control ? name + strlen("ctrl-") : name;
    int upper = toupper((unsigned char)*key);

    if (strlen(key) != 1 || (control && (upper < '@' || upper > '_')))
        return false;
    *ret = control ? upper - '@' : *key;
    return true;
}

int detach_keys_parse(const char *text, struct detach_keys *ret, struct error *err)
{
    auto_free char *copy = text_copy(text);
    char *rest = strcasecmp(text, "none") == 0 ? NULL : copy;
    struct detach_keys keys = {0};

    for (; rest; keys.count++) {
        if (keys.count == sizeof(keys.keys) ||
            !parse_key(strsep(&rest, ","), &keys.keys[keys.count]))
            return error_say(err, EINVAL,
                             "--detach-keys takes up to %zu keys, such as " DEFAULT_DETACH_KEYS
                             ", or none",
                             sizeof(keys.keys));
    }
    *ret = keys;
    return 0;
}

void detach_keys_release(struct detach_keys *keys, struct buffer *out)
{
    buffer_append(out, bytes_of(keys->keys, keys->held));
    keys->held = 0;
}

bool detach_keys_filter(struct detach_keys *keys, struct bytes typed, struct buffer *out)
{
    for (size_t i = 0; i < typed.len; i++) {
        if (keys->held && typed.ptr[i] != keys->keys[keys->held])
            detach_keys_release(keys, out);
        if (!keys->count || typed.ptr[i] != keys->keys[keys->held]) {
            buffer_append(out, bytes_of(typed.ptr + i, 1));
        } else if (++keys->held == keys->count) {
            keys->held = 0;
            return true;
        }
    }
    return false;
}
