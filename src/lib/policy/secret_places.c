#include "lib/policy/secret_places.h"

#include <ctype.h>
#include <strings.h>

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

static bool is_listed(const char *list, const char *name,
                      int (*compare)(const char *, const char *, size_t))
{
    size_t length = strlen(name);

    for (const char *at = list; at && *at; at = strchr(at, ',') + 1) {
        if (strcspn(at, ",") == length && compare(at, name, length) == 0)
            return true;
    }
    return false;
}

bool secret_names_header(const struct secret *secret, const char *header)
{
    return is_listed(secret->headers, header, strncasecmp);
}

bool secret_names_parameter(const struct secret *secret, const char *parameter)
{
    return is_listed(secret->query_parameters, parameter, strncmp);
}

static void add_header(json_t *headers, const char *name)
{
    for (size_t i = 0; i < json_array_size(headers); i++) {
        if (text_equal(json_string_value(json_array_get(headers, i)), name))
            return;
    }
    if (json_array_size(headers) < SECRET_PLACE_LIMIT)
        json_array_append_new(headers, json_string(name));
}

void secrets_list_usual_headers(json_t *secrets, const json_t *rules)
{
    json_t *secret, *rule;
    size_t i, j;

    json_array_foreach (secrets, i, secret) {
        if (json_array_size(json_object_get(secret, "headers")) ||
            !json_get_flag(secret, "attached", true))
            continue;

        json_t *headers = json_array();
        for (j = 0; j < COUNT_OF(usual_headers); j++)
            add_header(headers, usual_headers[j]);
        json_array_foreach (rules, j, rule) {
            if (text_equal(json_get_text(rule, "secret", NULL), json_get_text(secret, "name", "")))
                add_header(headers, json_get_text(rule, "header", NULL));
        }
        json_object_update_new(secret,
                               json_pack("{so sb}", "headers", headers, "usual_headers", true));
    }
}
