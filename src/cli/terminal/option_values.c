#include "cli/terminal/option_values.h"

#include "lib/base/utf8.h"
#include "protocol/api/duration.h"

static int check_utf8(const char *option, const char *value, struct error *err)
{
    return text_is_utf8(value) ? 0 : error_say(err, EINVAL, "--%s is not UTF-8", option);
}

int option_read_text(const struct arguments *arguments, const char *option, const char **ret,
                     struct error *err)
{
    const char *value = option_value(arguments, option);

    if (value)
        *ret = value;
    return check_utf8(option, value, err);
}

int option_read_list(const struct arguments *arguments, const char *option, struct arena *arena,
                     struct text_list *into, struct error *err)
{
    size_t position = 0;

    for (const char *value; (value = option_next(arguments, option, &position));) {
        if (check_utf8(option, value, err) < 0)
            return error_pass(err);
        text_list_add(arena, into, value);
    }
    return 0;
}

int option_read_variables(const struct arguments *arguments, const char *option,
                          struct arena *arena, struct text_map *into, struct error *err)
{
    size_t position = 0;

    for (const char *pair; (pair = option_next(arguments, option, &position));) {
        size_t length = strcspn(pair, "=");
        auto_free char *name = bytes_to_text(bytes_of(pair, length));
        const char *value = pair[length] ? pair + length + 1 : getenv(name);

        if (!length)
            return error_say(err, EINVAL, "--%s takes KEY=VALUE, and the key is missing", option);
        if (!value)
            return error_say(err, EINVAL, "--%s %s has no =VALUE, and is not set here", option,
                             name);
        if (!text_is_utf8(name) || !text_is_utf8(value))
            return error_say(err, EINVAL, "--%s %s is not UTF-8", option, name);
        text_map_set(arena, into, name, value);
    }
    return 0;
}

int option_read_count(const struct arguments *arguments, const char *option, const char *unit,
                      int64_t *ret, struct error *err)
{
    const char *text = option_value(arguments, option);

    if (text && !text_to_integer(text, 1, INT32_MAX, ret))
        return error_say(err, EINVAL, "--%s takes a whole number%s above 0, not '%s'", option, unit,
                         text);
    return 0;
}

int option_read_duration(const struct arguments *arguments, const char *option, int64_t *ret_ms,
                         struct error *err)
{
    const char *text = option_value(arguments, option);
    auto_free char *what = text_format("--%s", option);

    return text ? parse_duration(what, text, ret_ms, err) : 0;
}

int parse_time_span(const char *what, const char *text, double *ret_ms, struct error *err)
{
    static const char units[] = "smhd";
    static const double unit_ms[] = {1e3, 60e3, 3600e3, 86400e3};
    const char *unit = text + strspn(text, "0123456789.");
    char *end = NULL;
    double amount = strtod(text, &end);

    if (amount <= 0 || end != unit || (*unit && (unit[1] || !strchr(units, *unit))))
        return error_say(err, EINVAL, "%s takes a time such as 30s, 5m, 1.5h or 2d, not '%s'", what,
                         text);
    *ret_ms = amount * unit_ms[*unit ? strchr(units, *unit) - units : 0];
    return 0;
}

int parse_duration(const char *what, const char *text, int64_t *ret_ms, struct error *err)
{
    double rough_ms;

    if (parse_time_span(what, text, &rough_ms, err) < 0)
        return error_pass(err);

    /* The API's reader is exact, and takes neither ".5h" nor more than nine digits. */
    auto_free char *spelled = text_format("%s%s", text, strpbrk(text, "smhd") ? "" : "s");
    int64_t exact_ms = duration_parse(spelled);
    if (!exact_ms)
        return error_say(err, EINVAL,
                         "%s takes up to nine digits, with no point at either end, not '%s'", what,
                         text);
    *ret_ms = exact_ms;
    return 0;
}
