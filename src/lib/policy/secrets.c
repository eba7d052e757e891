#include "lib/policy/secrets.h"

#include <ctype.h>
#include <stdio.h>

#include "lib/policy/credential_rules.h"
#include "lib/policy/destination.h"
#include "lib/policy/policy.h"
#include "lib/policy/rules.h"
#include "lib/policy/secret_places.h"

#define HTTP_PORT 80
#define HTTPS_PORT 443

bool secret_is_name(const char *text)
{
    size_t length = 0;

    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return length && length < SECRET_NAME_SIZE && !text[length] && !isdigit((unsigned char)*text);
}

/* FNV-1a. Snapshots hold placeholders, so this never changes. */
void secret_placeholder(const char *name, char ret[PLACEHOLDER_SIZE])
{
    uint64_t hash = 0xcbf29ce484222325;

    while (*name)
        hash = (hash ^ (uint8_t)*name++) * 0x100000001b3;
    (void)snprintf(ret, PLACEHOLDER_SIZE, "berth-secret-%016llx", (unsigned long long)hash);
}

void secret_add_variables(json_t *env, const char *name, bool is_key_pair)
{
    char placeholder[PLACEHOLDER_SIZE];

    secret_placeholder(name, placeholder);
    json_object_set_new(env, name, json_string(placeholder));
    if (is_key_pair)
        json_object_update_missing_new(env, json_pack("{ss ss}", "AWS_ACCESS_KEY_ID", placeholder,
                                                      "AWS_SECRET_ACCESS_KEY", placeholder));
}

static int read_value(const json_t *object, const char *key, char **ret, struct error *err)
{
    const char *text = json_get_text(object, key, "");
    size_t length = 0;

    while (text[length] && !iscntrl((unsigned char)text[length]))
        length++;
    if (text[length] || length < SECRET_VALUE_MIN || length > SECRET_VALUE_LIMIT || *text == ' ' ||
        text[length - 1] == ' ')
        return error_say(err, EINVAL,
                         "%s must be one line of %d to %d bytes, with no control character and no "
                         "space at either end",
                         key, SECRET_VALUE_MIN, SECRET_VALUE_LIMIT);
    *ret = text_copy(text);
    return 0;
}

static int read_values(const json_t *stored, struct secret *secret, struct error *err)
{
    static const char *const fields[] = {"access_key_id", "secret_access_key", "session_token",
                                         NULL};
    const json_t *pair = policy_member(stored, "aws");

    if (!pair)
        return read_value(stored, "value", &secret->value, err);
    if (policy_member(stored, "value") || !json_is_object(pair) || unknown_field(pair, fields))
        return error_say(
            err, EINVAL,
            "aws must be {access_key_id, secret_access_key, session_token}, in place of value");
    if (read_value(pair, fields[0], &secret->aws_key_id, err) < 0 ||
        read_value(pair, fields[1], &secret->value, err) < 0)
        return error_pass(err);
    return policy_member(pair, fields[2])
               ? read_value(pair, fields[2], &secret->aws_session_token, err)
               : 0;
}

static void add_scopes(struct secret *secret, struct scope scope, const json_t *paths)
{
    size_t i = 0;

    do {
        const char *path = json_string_value(json_array_get(paths, i));
        scope.path = path && path[1] ? text_copy(path) : NULL;
        secret->scopes = alloc_resize(secret->scopes, secret->scope_count + 1, sizeof(scope));
        secret->scopes[secret->scope_count++] = scope;
    } while (++i < json_array_size(paths));
}

static bool parse_host(const char *text, struct scope *ret)
{
    auto_json json_t *destination = NULL;
    struct error ignored;
    bool parses = text && policy_parse_destination(text, &destination, &ignored) == 0 &&
                  destination_read(destination, "", ret, &ignored) == 0 &&
                  !scope_is_for_requests(ret);

    free(take_pointer(ret->path));
    return parses && ret->hosts.kind != HOSTS_ANY &&
           (ret->hosts.kind != HOSTS_RANGE || ret->hosts.range.prefix == 128);
}

static bool is_list_of(const json_t *list, size_t limit, bool (*is_item)(const char *text))
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *text = json_string_value(json_array_get(list, i));
        if (!text || !is_item(text))
            return false;
    }
    return !list || (json_array_size(list) && json_array_size(list) <= limit);
}

static char *join_names(const json_t *list)
{
    auto_buffer struct buffer names = {0};

    for (size_t i = 0; i < json_array_size(list); i++)
        buffer_printf(&names, "%s,", json_string_value(json_array_get(list, i)));
    return list ? text_copy(buffer_text(&names)) : NULL;
}

static int read_places(const json_t *stored, struct secret *secret, struct error *err)
{
    const json_t *headers =
        json_get_flag(stored, "usual_headers", false) ? NULL : policy_member(stored, "headers");
    const json_t *parameters = policy_member(stored, "query_parameters");

    if (!is_list_of(headers, SECRET_PLACE_LIMIT, is_credential_header))
        return error_say(err, EINVAL,
                         "headers must list 1 to %d headers that neither frame nor route a request",
                         SECRET_PLACE_LIMIT);
    if (!is_list_of(parameters, SECRET_PLACE_LIMIT, is_parameter_name))
        return error_say(err, EINVAL,
                         "query_parameters must list 1 to %d names of letters, digits and -._~",
                         SECRET_PLACE_LIMIT);
    secret->headers = join_names(headers);
    secret->query_parameters = join_names(parameters);
    return 0;
}

static int read_binding(const json_t *stored, struct secret *secret, struct error *err)
{
    const json_t *hosts = policy_member(stored, "hosts"), *paths = policy_member(stored, "paths");
    uint32_t methods;

    if (!methods_from_json(policy_member(stored, "methods"), &methods))
        return error_say(
            err, EINVAL,
            "methods must list some of GET, HEAD, POST, PUT, PATCH, DELETE and OPTIONS");
    if (!is_list_of(paths, SECRET_PATH_LIMIT, path_is_pattern))
        return error_say(err, EINVAL,
                         "paths must list 1 to %d prefixes of whole segments, such as /v1/*/issues",
                         SECRET_PATH_LIMIT);

    for (size_t i = 0; i == 0 || i < json_array_size(hosts); i++) {
        struct scope scope = {0};
        if (i == SECRET_HOST_LIMIT ||
            !parse_host(json_string_value(json_array_get(hosts, i)), &scope))
            return error_say(err, EINVAL,
                             "hosts must list 1 to %d of NAME, *.NAME or ADDRESS, each with :PORT "
                             "if it is not 443",
                             SECRET_HOST_LIMIT);
        scope.methods = methods;
        if (!scope.port && secret->plain_http)
            add_scopes(secret, (struct scope){scope.hosts, HTTP_PORT, methods}, paths);
        scope.port = scope.port ? scope.port : HTTPS_PORT;
        add_scopes(secret, scope, paths);
    }
    return 0;
}

static int load_secret(const json_t *stored, struct secret *secret, struct error *err)
{
    const char *name = json_get_text(stored, "name", "");

    if (!secret_is_name(name))
        return error_say(err, EINVAL,
                         "name must be up to %d letters, digits and _, with no digit first",
                         SECRET_NAME_SIZE - 1);
    text_set(secret->name, sizeof(secret->name), name);
    secret_placeholder(name, secret->placeholder);
    secret->plain_http = json_get_flag(stored, "plain_http", false);
    secret->attached = json_get_flag(stored, "attached", true);
    secret->is_own = json_get_flag(stored, "own", false);
    secret->expires_at_ms = json_get_integer(stored, "expires_at_ms", 0);
    if (read_values(stored, secret, err) < 0 || read_places(stored, secret, err) < 0)
        return error_pass(err);
    return read_binding(stored, secret, err);
}

int secrets_load(const json_t *list, struct secrets *ret, struct error *err)
{
    struct secrets secrets = {alloc_zeroed(json_array_size(list) * sizeof(struct secret))};

    while (secrets.count < json_array_size(list)) {
        size_t index = secrets.count++;
        if (load_secret(json_array_get(list, index), &secrets.list[index], err) < 0) {
            secrets_free(&secrets);
            return error_pass(err);
        }
    }
    *ret = secrets;
    return 0;
}

int secret_check(const json_t *secret, struct error *err)
{
    auto_json json_t *list = json_pack("[O]", secret);
    auto_secrets struct secrets loaded = {0};

    return secrets_load(list, &loaded, err);
}

static void wipe(char *text)
{
    if (text)
        explicit_bzero(text, strlen(text));
    free(text);
}

void secrets_free(struct secrets *secrets)
{
    for (size_t i = 0; i < secrets->count; i++) {
        struct secret *secret = &secrets->list[i];

        wipe(secret->value);
        wipe(secret->aws_key_id);
        wipe(secret->aws_session_token);
        for (size_t j = 0; j < secret->scope_count; j++)
            free(secret->scopes[j].path);
        free(secret->scopes);
        free(secret->headers);
        free(secret->query_parameters);
    }
    free(secrets->list);
    *secrets = (struct secrets){0};
}

const struct secret *secrets_find(const struct secrets *secrets, const char *name)
{
    for (size_t i = 0; i < secrets->count; i++) {
        if (text_equal(secrets->list[i].name, name))
            return &secrets->list[i];
    }
    return NULL;
}

bool secret_has_expired(const struct secret *secret)
{
    return secret->expires_at_ms && secret->expires_at_ms <= clock_wall_ms();
}
