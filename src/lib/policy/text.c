/* Destinations and operator settings as people type them. */
#include "lib/policy/text.h"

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
    /* A password may stand before the @, so the error quotes only the host. */
    const char *at = memrchr(host, '@', length);

    if (at) {
        length -= at + 1 - host;
        host = at + 1;
    }
    return error_say(err, EINVAL, "a destination is a host, not a URL: write %.*s",
                     (int)min_size(length, NAME_SIZE), host);
}

static struct policy_destination destination_of(const struct hosts *hosts, bool has_prefix,
                                                struct arena *arena)
{
    char *text = arena_alloc(arena, HOSTS_TEXT_SIZE);

    hosts_format(hosts, text);
    if (hosts->kind == HOSTS_NAME)
        return (struct policy_destination){.domain = text};
    if (hosts->kind != HOSTS_RANGE)
        return (struct policy_destination){.wildcard_domain = text};
    if (has_prefix)
        return (struct policy_destination){.cidr = text};
    address_format(&hosts->range.first, text);
    return (struct policy_destination){.ip = text};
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

static int parse_profile(char *name, struct arena *arena, struct policy_destination *ret,
                         struct error *err)
{
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (!profile_destinations(name))
        return profile_refuse("a profile", err);
    *ret = (struct policy_destination){.profile = arena_text(arena, name)};
    return 0;
}

int policy_parse_destination(const char *text, struct arena *arena, struct policy_destination *ret,
                             struct error *err)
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
        return parse_profile(host + 1, arena, ret, err);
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
    *ret = destination_of(&hosts, strchr(host, '/'), arena);
    ret->methods = methods_to_list(methods, arena);
    ret->path = arena_text(arena, path);
    ret->port = port;
    return 0;
}

struct policy_destination_list destination_expand(const struct policy_destination *destination,
                                                  struct arena *arena)
{
    const char *listed = profile_destinations(destination->profile);
    auto_free char *words = listed ? text_copy(listed) : NULL;
    struct policy_destination_list parts = {0};
    struct error ignored;

    if (!listed)
        LIST_ADD(arena, &parts, *destination);
    for (char *rest = words, *word; (word = strsep(&rest, " "));) {
        struct policy_destination part = {0};

        if (policy_parse_destination(word, arena, &part, &ignored) == 0)
            LIST_ADD(arena, &parts, part);
    }
    return parts;
}

int policy_add_resolve(struct arena *arena, struct text_map *resolve, const char *text,
                       struct error *err)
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
    text_map_set(arena, resolve, name, canonical);
    return 0;
}

int policy_add_open_range(struct arena *arena, struct text_list *open_ranges, const char *text,
                          struct error *err)
{
    auto_free char *copy = text_copy(text);
    char canonical[ADDRESS_TEXT_SIZE];
    struct range range;

    if (!range_parse(trim(copy), &range))
        return error_say(err, EINVAL,
                         "\"%.300s\" is not an address or a CIDR range, such as 10.1.0.0/16", text);
    range_format(&range, canonical);
    text_list_add(arena, open_ranges, canonical);
    return 0;
}
