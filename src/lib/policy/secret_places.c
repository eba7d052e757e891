#include "lib/policy/secret_places.h"

#include <ctype.h>
#include <strings.h>

#define HEADER_NAME_LIMIT 128
#define PARAMETER_NAME_LIMIT 128

/* docs/secrets.md says who uses each. */
static const char *const usual_headers[] = {
    "authorization",
    "x-api-key",
    "api-key",
    "x-goog-api-key",
    "xi-api-key",
    "private-token",
    "job-token",
    "deploy-token",
    "x-nuget-apikey",
    "x-jfrog-art-api",
    "ocp-apim-subscription-key",
};

static bool equals_in_any_case(struct bytes word, const char *text)
{
    return word.len == strlen(text) && strncasecmp((const char *)word.ptr, text, word.len) == 0;
}

bool is_credential_header(const char *name)
{
    static const char *const barred[] = {"connection",
                                         "content-length",
                                         "host",
                                         "keep-alive",
                                         "proxy-authenticate",
                                         "proxy-authorization",
                                         "proxy-connection",
                                         "te",
                                         "trailer",
                                         "transfer-encoding",
                                         "upgrade"};
    size_t length = 0;

    while (isalnum((unsigned char)name[length]) || name[length] == '-' || name[length] == '_')
        length++;
    for (size_t i = 0; i < COUNT_OF(barred); i++) {
        if (strcasecmp(name, barred[i]) == 0)
            return false;
    }
    return length && length <= HEADER_NAME_LIMIT && !name[length] &&
           strncasecmp(name, "x-space-", 8) != 0;
}

bool is_usual_header(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(usual_headers); i++) {
        if (strcasecmp(name, usual_headers[i]) == 0)
            return true;
    }
    return false;
}

bool is_usual_scheme(struct bytes word)
{
    static const char *const schemes[] = {"Bearer", "Basic", "Token", "Key", "Api-Key"};

    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        if (equals_in_any_case(word, schemes[i]))
            return true;
    }
    return false;
}

bool is_parameter_name(const char *name)
{
    size_t length = 0;

    while (name[length] && (isalnum((unsigned char)name[length]) || strchr("-._~", name[length])))
        length++;
    return length && length <= PARAMETER_NAME_LIMIT && !name[length];
}

bool secret_names_header(const struct secret *secret, const char *header)
{
    FOR_EACH (named, secret->headers) {
        if (strcasecmp(*named, header) == 0)
            return true;
    }
    return false;
}

bool secret_names_parameter(const struct secret *secret, const char *parameter)
{
    return text_list_has(secret->query_parameters, parameter);
}

static void add_header(struct arena *arena, struct text_list *headers, const char *name)
{
    if (name && headers->count < SECRET_PLACE_LIMIT && !text_list_has(*headers, name))
        text_list_add(arena, headers, name);
}

void secrets_list_usual_headers(struct unsealed_secret_list *secrets, struct rule_list rules,
                                struct arena *arena)
{
    FOR_EACH (secret, *secrets) {
        struct secret_description *description = &secret->spec.description;

        if (description->headers.count || !secret->attached)
            continue;
        for (size_t i = 0; i < COUNT_OF(usual_headers); i++)
            add_header(arena, &description->headers, usual_headers[i]);
        FOR_EACH (rule, rules) {
            if (text_equal(rule->secret, description->name))
                add_header(arena, &description->headers, rule->header);
        }
        secret->usual_headers = true;
    }
}
