#include "lib/policy/secrets.h"

#include <ctype.h>
#include <stdio.h>

#include "lib/policy/destination.h"
#include "lib/policy/policy.h"
#include "lib/policy/secret_places.h"

#define HTTP_PORT 80
#define HTTPS_PORT 443

/* FNV-1a. Snapshots hold placeholders, so this never changes. */
void secret_placeholder(const char *name, char ret[PLACEHOLDER_SIZE])
{
    uint64_t hash = 0xcbf29ce484222325;

    while (*name)
        hash = (hash ^ (uint8_t)*name++) * 0x100000001b3;
    (void)snprintf(ret, PLACEHOLDER_SIZE, "berth-secret-%016llx", (unsigned long long)hash);
}

void secret_add_variables(struct arena *arena, struct text_map *env, const char *name,
                          bool is_key_pair)
{
    static const char *const pair_names[] = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"};
    char placeholder[PLACEHOLDER_SIZE];

    secret_placeholder(name, placeholder);
    text_map_set(arena, env, name, placeholder);
    for (size_t i = 0; is_key_pair && i < COUNT_OF(pair_names); i++) {
        if (!text_map_get(*env, pair_names[i]))
            text_map_set(arena, env, pair_names[i], placeholder);
    }
}

static void inherit_list(struct text_list *list, struct text_list earlier)
{
    if (!list->items)
        *list = (struct text_list){earlier.items, earlier.count};
}

void secret_inherit(struct secret_description *description,
                    const struct secret_description *earlier)
{
    inherit_list(&description->hosts, earlier->hosts);
    inherit_list(&description->methods, earlier->methods);
    inherit_list(&description->paths, earlier->paths);
    inherit_list(&description->headers, earlier->headers);
    inherit_list(&description->query_parameters, earlier->query_parameters);
    if (!description->plain_http.is_set)
        description->plain_http = earlier->plain_http;
    if (!description->expires_at_ms)
        description->expires_at_ms = earlier->expires_at_ms;
    if (!description->e2b)
        description->e2b = earlier->e2b;
}

static int read_value(const char *text, const char *field, struct arena *arena, char **ret,
                      struct error *err)
{
    size_t length = 0;

    while (text && text[length] && !iscntrl((unsigned char)text[length]))
        length++;
    if (length < SECRET_VALUE_MIN || length > SECRET_VALUE_LIMIT || text[length] || *text == ' ' ||
        text[length - 1] == ' ')
        return error_say(err, EINVAL,
                         "%s must be one line of %d to %d bytes, with no control character and no "
                         "space at either end",
                         field, SECRET_VALUE_MIN, SECRET_VALUE_LIMIT);
    *ret = arena_text(arena, text);
    return 0;
}

static int read_values(const struct secret_spec *spec, struct arena *arena, struct secret *secret,
                       struct error *err)
{
    const struct aws_key_pair *pair = spec->aws;

    if (!pair)
        return read_value(spec->value, "value", arena, &secret->value, err);
    if (spec->value)
        return error_say(
            err, EINVAL,
            "aws must be {access_key_id, secret_access_key, session_token}, in place of value");
    if (read_value(pair->access_key_id, "access_key_id", arena, &secret->aws_key_id, err) < 0 ||
        read_value(pair->secret_access_key, "secret_access_key", arena, &secret->value, err) < 0)
        return error_pass(err);
    return pair->session_token ? read_value(pair->session_token, "session_token", arena,
                                            &secret->aws_session_token, err)
                               : 0;
}

/* Adds a scope for each path, or one for any path if there is none. */
static void add_scopes(struct secret *secret, struct scope scope, struct text_list paths,
                       struct arena *arena)
{
    if (!paths.count)
        LIST_ADD(arena, &secret->scopes, scope);
    FOR_EACH (path, paths) {
        scope.path = text_equal(*path, "/") ? NULL : *path;
        LIST_ADD(arena, &secret->scopes, scope);
    }
}

static bool parse_host(const char *text, struct arena *arena, struct scope *ret)
{
    struct policy_destination destination = {0};
    struct error ignored;

    return policy_parse_destination(text, arena, &destination, &ignored) == 0 &&
           destination_read(&destination, "", ret, &ignored) == 0 && !scope_is_for_requests(ret) &&
           ret->hosts.kind != HOSTS_ANY &&
           (ret->hosts.kind != HOSTS_RANGE || ret->hosts.range.prefix == 128);
}

/* True too for a list that is unset. */
static bool is_list_of(struct text_list list, size_t limit, bool (*is_item)(const char *text))
{
    FOR_EACH (text, list) {
        if (!is_item(*text))
            return false;
    }
    return !list.items || (list.count && list.count <= limit);
}

static int read_places(const struct unsealed_secret *given, struct arena *arena,
                       struct secret *secret, struct error *err)
{
    struct text_list headers =
        given->usual_headers ? (struct text_list){0} : given->spec.description.headers;
    struct text_list parameters = given->spec.description.query_parameters;

    if (!is_list_of(headers, SECRET_PLACE_LIMIT, is_credential_header))
        return error_say(err, EINVAL,
                         "headers must list 1 to %d headers that neither frame nor route a request",
                         SECRET_PLACE_LIMIT);
    if (!is_list_of(parameters, SECRET_PLACE_LIMIT, is_parameter_name))
        return error_say(err, EINVAL,
                         "query_parameters must list 1 to %d names of letters, digits and -._~",
                         SECRET_PLACE_LIMIT);
    secret->headers = text_list_clone(&headers, arena);
    secret->query_parameters = text_list_clone(&parameters, arena);
    return 0;
}

static int read_scopes(const struct secret_description *description, struct arena *arena,
                       struct secret *secret, struct error *err)
{
    struct text_list hosts = description->hosts;
    uint32_t methods;

    if (!methods_from_list(description->methods, &methods))
        return error_say(
            err, EINVAL,
            "methods must list some of GET, HEAD, POST, PUT, PATCH, DELETE and OPTIONS");
    if (!is_list_of(description->paths, SECRET_PATH_LIMIT, path_is_pattern))
        return error_say(err, EINVAL,
                         "paths must list 1 to %d prefixes of whole segments, such as /v1/*/issues",
                         SECRET_PATH_LIMIT);

    struct text_list paths = text_list_clone(&description->paths, arena);
    for (size_t i = 0; i == 0 || i < hosts.count; i++) {
        struct scope scope = {0};
        if (!hosts.count || i == SECRET_HOST_LIMIT || !parse_host(hosts.items[i], arena, &scope))
            return error_say(err, EINVAL,
                             "hosts must list 1 to %d of NAME, *.NAME or ADDRESS, each with :PORT "
                             "if it is not 443",
                             SECRET_HOST_LIMIT);
        scope.methods = methods;
        if (!scope.port && secret->plain_http)
            add_scopes(secret, (struct scope){scope.hosts, HTTP_PORT, methods}, paths, arena);
        scope.port = scope.port ? scope.port : HTTPS_PORT;
        add_scopes(secret, scope, paths, arena);
    }
    return 0;
}

static int load_secret(const struct unsealed_secret *given, struct arena *arena,
                       struct secret *secret, struct error *err)
{
    const struct secret_description *description = &given->spec.description;

    if (!description->name || !secret_is_name(description->name))
        return error_say(err, EINVAL,
                         "name must be up to %d letters, digits and _, with no digit first",
                         SECRET_NAME_SIZE - 1);
    text_set(secret->name, sizeof(secret->name), description->name);
    secret_placeholder(description->name, secret->placeholder);
    secret->plain_http = flag_or(description->plain_http, false);
    secret->attached = given->attached;
    secret->is_own = given->own;
    secret->expires_at_ms = description->expires_at_ms;
    if (read_values(&given->spec, arena, secret, err) < 0 ||
        read_places(given, arena, secret, err) < 0)
        return error_pass(err);
    return read_scopes(description, arena, secret, err);
}

int secrets_load(struct unsealed_secret_list list, struct secrets *ret, struct error *err)
{
    struct secrets secrets = {0};

    secrets.list = arena_alloc(&secrets.arena, list.count * sizeof(*secrets.list));
    FOR_EACH (given, list) {
        if (load_secret(given, &secrets.arena, &secrets.list[secrets.count++], err) < 0) {
            secrets_free(&secrets);
            return error_pass(err);
        }
    }
    *ret = secrets;
    return 0;
}

int secret_check(const struct secret_spec *spec, struct error *err)
{
    struct unsealed_secret secret = {*spec};
    auto_secrets struct secrets loaded = {0};

    return secrets_load((struct unsealed_secret_list){&secret, 1}, &loaded, err);
}

static void wipe(char *text)
{
    if (text)
        explicit_bzero(text, strlen(text));
}

void secrets_free(struct secrets *secrets)
{
    for (size_t i = 0; i < secrets->count; i++) {
        wipe(secrets->list[i].value);
        wipe(secrets->list[i].aws_key_id);
        wipe(secrets->list[i].aws_session_token);
    }
    arena_free(&secrets->arena);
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
