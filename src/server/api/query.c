#include "server/api/query.h"

#include <strings.h>

#include "lib/base/utf8.h"
#include "protocol/api/body.h"

int query_text(const struct http_target *target, const char *name, const char **ret,
               struct error *err)
{
    if (http_query_count(target, name) > 1)
        return bad_value(err, name, "must be given only once");
    *ret = http_query(target, name);
    return 0;
}

int query_utf8(const struct http_target *target, const char *name, const char **ret,
               struct error *err)
{
    if (query_text(target, name, ret, err) < 0)
        return error_pass(err);
    return text_is_utf8(*ret) ? 0 : bad_value(err, name, "must be UTF-8");
}

int query_flag(const struct http_target *target, const char *name, bool *flag, struct error *err)
{
    const char *text;

    if (query_text(target, name, &text, err) < 0)
        return error_pass(err);
    if (text && strcasecmp(text, "true") != 0 && strcasecmp(text, "false") != 0)
        return bad_value(err, name, "must be true or false");
    if (text)
        *flag = strcasecmp(text, "true") == 0;
    return 0;
}
