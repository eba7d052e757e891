#include "protocol/e2b/options.h"

#include "protocol/codec/json.h"

#define NAME_SHOWN 64

/* The client chooses the name. One with a separator in it could match several steps or options, so
 * it is never listed. */
static bool is_listed(const char *options, const char *prefix, const char *name, const char *ending)
{
    if (!*name || strlen(name) > NAME_SHOWN || strpbrk(name, " .=?"))
        return false;

    auto_free char *wanted = text_format(" %s%s%s", prefix, name, ending);
    return strstr(options, wanted) != NULL;
}

/* value is NULL if it is no single word. */
static int check_value(const char *options, const char *prefix, const char *name, const char *value,
                       struct error *err)
{
    auto_free char *ending = value && !strchr(value, ' ') ? text_format("=%s ", value) : NULL;

    if (is_listed(options, prefix, name, " ") ||
        (ending && is_listed(options, prefix, name, ending)))
        return 0;
    return error_refuse(err, EINVAL, REASON_BAD_VALUE,
                        "%s%.*s is not supported by berth%s; leave it out",
                        prefix + (*prefix == '?'), NAME_SHOWN, name,
                        is_listed(options, prefix, name, "=") ? " with this value" : "");
}

static bool is_empty(const json_t *value)
{
    return !json_is_boolean(value) && !json_is_number(value) && !json_string_length(value) &&
           !json_array_size(value) && !json_object_size(value);
}

static int check_members(const char *options, const char *prefix, json_t *object,
                         struct error *err);

/* A value of the wrong shape passes here, and is refused when the body is read. */
static int check_inside(const char *options, const char *prefix, const char *name, json_t *value,
                        struct error *err)
{
    auto_free char *inner = text_format("%s%s.", prefix, name);

    for (size_t i = 0; i < json_array_size(value); i++) {
        if (check_members(options, inner, json_array_get(value, i), err) < 0)
            return error_pass(err);
    }
    return check_members(options, inner, value, err);
}

static int check_members(const char *options, const char *prefix, json_t *object, struct error *err)
{
    bool is_map = is_listed(options, prefix, "*", ".");
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value) {
        const char *name = is_map ? "*" : key;
        auto_free char *word = json_is_boolean(value) || json_is_number(value)
                                   ? json_dumps(value, JSON_ENCODE_ANY)
                                   : NULL;

        if (!is_empty(value) && (is_listed(options, prefix, name, ".")
                                     ? check_inside(options, prefix, name, value, err)
                                     : check_value(options, prefix, name, word, err)) < 0)
            return error_pass(err);
    }
    return 0;
}

int e2b_check_query_option(const char *options, const char *name, const char *value,
                           struct error *err)
{
    return check_value(options, "?", name, value, err);
}

int e2b_check_body_options(const char *options, struct client_body body, struct error *err)
{
    return check_members(options, "", body.tree, err);
}
