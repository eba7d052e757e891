/* Destinations and operator settings as people type them. */
#include <ctype.h>

#include "policy/hosts.h"
#include "policy/policy.h"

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

int policy_parse_destination(const char *text, json_t **ret, struct error *err)
{
    auto_free char *copy = text_copy(text);
    char *host = trim(copy);
    const char *port_text = split_port(&host);
    struct hosts hosts;
    int64_t port = 0;

    if (strstr(text, "://"))
        return refuse_url(text, err);
    if (!hosts_parse(host, &hosts))
        return error_say(err, EINVAL,
                         "\"%.300s\" is not a destination: write a name (example.com), "
                         "'*.example.com', '*', an address or a CIDR range, with :PORT if you like",
                         text);
    if (port_text && !text_to_integer(port_text, 1, UINT16_MAX, &port))
        return error_say(err, EINVAL, "the port in \"%.300s\" must be from 1 to 65535", text);
    *ret = destination_of(&hosts, strchr(host, '/'));
    if (port)
        json_object_set_new(*ret, "port", json_integer(port));
    return 0;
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
