#include "protocol/images/job_options.h"

#include "protocol/codec/schema.h"

SCHEMA(registry_credential,
       FIELDS(FIELD(username, OPTIONAL | LENIENT), FIELD(password, OPTIONAL | LENIENT),
              FIELD(identity_token, OPTIONAL | LENIENT)));

SCHEMA(registry_login, FIELDS(FIELD(host), OBJECT(credential, registry_credential, LENIENT)));

WRAPPER_SCHEMA(registry_logins, FIELDS(FIELD_OF(items, SHAPE_MAP, registry_login_schema, NULL, 0)));

const struct registry_credential *registry_logins_find(struct registry_logins logins,
                                                       const char *host)
{
    FOR_EACH (login, logins) {
        if (text_equal(login->host, host))
            return &login->credential;
    }
    return NULL;
}

struct text_list argv_of_text(const char *text, struct arena *arena)
{
    struct text_list argv = {arena_alloc(arena, 0)};
    struct error ignored;

    if (!*text ||
        (*text == '[' && text_list_decode(bytes_of_text(text), arena, &argv, &ignored) >= 0))
        return argv;
    text_list_add(arena, &argv, "/bin/sh");
    text_list_add(arena, &argv, "-c");
    text_list_add(arena, &argv, text);
    return argv;
}
