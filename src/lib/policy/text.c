/* Destinations and operator settings as people type them. */
#include <ctype.h>

#include "lib/policy/destination.h"
#include "lib/policy/policy.h"

static char *trim(char *text)
{
    size_t length = strlen(text);

    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text + strspn(text, " \t\r\n");
}

/* Cuts off the port and returns it, or NULL. An IPv6 address needs brackets to have one. */
static char *split_port(char **host)
{
    char *colon = strrchr(*host, ':');
    char *bracket = **host == '[' ? strchr(*host, ']') : NULL;

    if (bracket && (!bracket[1] || bracket[1] == ':')) {
        *bracket = '\0';
        ++*host;
        return bracket[1] ? bracket + 2 : NULL;
    }
    if (!colon || (colon != strchr(*host, ':') && !memchr(*host, '/', colon - *host)))
        return NULL;
    *colon = '\0';
    return colon + 1;
}

static int refuse_url(const char *url, struct error *err)
{
    const char *host = strstr(url, "://") + 3;
    size_t length = strcspn(host, "/?#");
    /* What stands before it may be a password, so the URL is not quoted. */
    const char *at = memrchr(host, '@', length);

    if (at) {
        length -= at + 1 - host;
        host = at + 1;
    }
    return error_say(err, EINVAL, "a destination is a host, not a URL: write %.*s",
                     (int)min_size(length, NAME_SIZE), host);
}

static json_t *destination_of(const struct hosts *hosts, bool has_prefix)
{
    char text[HOSTS_TEXT_SIZE];
    const char *field = hosts->kind == HOSTS_NAME ? "domain" : "wildcard_domain";

    hosts_format(hosts, text);
    if (hosts->kind == HOSTS_RANGE) {
        field = has_prefix ? "cidr" : "ip";
        if (!has_prefix)
            address_format(&hosts->range.first, text);
    }
    return json_pack("{ss}", field, text);
}

/* Cuts off the path and returns a copy, or NULL. The first slash after a bare address is a CIDR's.
 */
static char *split_path(char *host)
{
    char *slash = strchr(host, '/');
    struct address address;

    if (slash) {
        *slash = '\0';
        bool is_range = address_parse(host, &address);
        *slash = '/';
        slash = is_range ? strchr(slash + 1, '/') : slash;
    }
    char *path = slash ? text_copy(slash) : NULL;
    if (slash)
        *slash = '\0';
    return path;
}

/* Cuts off "GET,POST ". False if what stands before a space is not that. */
static bool split_methods(char **text, uint32_t *ret)
{
    char *space = strchr(*text, ' '), *list = *text;

    if (!space)
        return true;
    *space = '\0';
    *text = trim(space + 1);
    for (const char *method; (method = strsep(&list, ","));) {
        if (!method_bit(method))
            return false;
        *ret |= method_bit(method);
    }
    return true;
}

static int parse_profile(char *name, json_t **ret, struct error *err)
{
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (!profile_destinations(name))
        return profile_refuse("a profile", err);
    *ret = json_pack("{ss}", "profile", name);
    return 0;
}

int policy_parse_destination(const char *text, json_t **ret, struct error *err)
{
    auto_free char *copy = text_copy(text);
    char *host = trim(copy);
    uint32_t methods = 0;
    bool has_sound_methods = split_methods(&host, &methods);
    auto_free char *path = split_path(host);
    const char *port_text = split_port(&host);
    struct hosts hosts;
    int64_t port = 0;

    if (strstr(text, "://"))
        return refuse_url(text, err);
    if (*host == '@' && has_sound_methods && !methods && !path && !port_text)
        return parse_profile(host + 1, ret, err);
    if (!has_sound_methods || !hosts_parse(host, &hosts))
        return error_say(err, EINVAL,
                         "\"%.300s\" is not a destination: write a name (example.com), "
                         "'*.example.com', '*', an address, a CIDR range or a @profile; in full, "
                         "'GET,POST example.com:443/path'",
                         text);
    if (port_text && !text_to_integer(port_text, 1, UINT16_MAX, &port))
        return error_say(err, EINVAL, "the port in \"%.300s\" must be from 1 to 65535", text);
    if (path && !path_is_pattern(path))
        return error_say(err, EINVAL,
                         "the path of a destination must be whole segments such as /v1/*/issues, "
                         "with no %%, ;, ? or dot segment");
    *ret = destination_of(&hosts, strchr(host, '/'));
    if (methods)
        json_object_set_new(*ret, "methods", methods_to_json(methods));
    if (path)
        json_object_set_new(*ret, "path", json_string(path));
    if (port)
        json_object_set_new(*ret, "port", json_integer(port));
    return 0;
}

static bool includes(const json_t *outer, const json_t *inner)
{
    struct scope wide = {0}, narrow = {0};
    struct error ignored;
    bool does = destination_read(outer, "", &wide, &ignored) == 0 &&
                destination_read(inner, "", &narrow, &ignored) == 0 &&
                scope_includes(&wide, &narrow);

    free(wide.path);
    free(narrow.path);
    return does;
}

/* A profile's destinations, or else the one. */
static json_t *parts_of(json_t *destination)
{
    const char *listed = profile_destinations(json_get_text(destination, "profile", NULL));
    auto_free char *words = listed ? text_copy(listed) : NULL;
    json_t *parts = listed ? json_array() : json_pack("[O]", destination), *part;
    struct error ignored;

    for (char *rest = words, *word; (word = strsep(&rest, " "));) {
        if (policy_parse_destination(word, &part, &ignored) == 0)
            json_array_append_new(parts, part);
    }
    return parts;
}

/* An allow keeps the narrower denies, which were exceptions on purpose. */
static bool is_voided(const json_t *other, const json_t *parts, bool denies)
{
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        if (includes(part, other) && (denies || includes(other, part)))
            return true;
    }
    return false;
}

static void take_away(json_t *opposite, json_t *destination, bool denies)
{
    auto_json json_t *parts = parts_of(destination);

    for (size_t i = json_array_size(opposite); i--;) {
        auto_json json_t *kept = parts_of(json_array_get(opposite, i));
        size_t whole = json_array_size(kept);

        for (size_t j = whole; j--;) {
            if (is_voided(json_array_get(kept, j), parts, denies))
                json_array_remove(kept, j);
        }
        if (json_array_size(kept) < whole && json_array_remove(opposite, i) == 0)
            json_array_extend(opposite, kept);
    }
}

int policy_amend(json_t *network_policy, const char *action, json_t *destination, struct error *err)
{
    json_t *egress = json_object_get(network_policy, "egress");
    bool denies = text_equal(action, "deny");

    take_away(json_object_get(egress, denies ? "allow" : "deny"), destination, denies);
    if (!json_is_array(json_object_get(egress, action)) &&
        json_object_set_new(egress, action, json_array()) < 0)
        return error_say(err, EINVAL, "the policy has no egress");

    json_t *list = json_object_get(egress, action);
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (json_equal(json_array_get(list, i), destination))
            return 0;
    }
    return json_array_append(list, destination);
}

int policy_add_resolve(json_t *resolve, const char *text, struct error *err)
{
    auto_free char *copy = text_copy(text);
    char *value = copy;
    char name[NAME_SIZE];
    char canonical[ADDRESS_TEXT_SIZE];
    struct address address;

    strsep(&value, "=");
    if (!value || !name_parse(bytes_of_text(trim(copy)), name) ||
        !address_parse(trim(value), &address))
        return error_say(err, EINVAL,
                         "\"%.300s\" is not NAME=ADDRESS, such as mirror.example.com=10.0.0.5",
                         text);
    address_format(&address, canonical);
    json_object_set_new(resolve, name, json_string(canonical));
    return 0;
}

int policy_add_open_range(json_t *open_ranges, const char *text, struct error *err)
{
    auto_free char *copy = text_copy(text);
    char canonical[ADDRESS_TEXT_SIZE];
    struct range range;

    if (!range_parse(trim(copy), &range))
        return error_say(err, EINVAL,
                         "\"%.300s\" is not an address or a CIDR range, such as 10.1.0.0/16", text);
    range_format(&range, canonical);
    json_array_append_new(open_ranges, json_string(canonical));
    return 0;
}
