#include "lib/policy/destination.h"

#include "lib/policy/rules.h"

static const char *const profiles[][2] = {
    {"alpine", "dl-cdn.alpinelinux.org:80 dl-cdn.alpinelinux.org:443"},
    {"bitbucket", "bitbucket.org:443 bitbucket.org:22 api.bitbucket.org:443"},
    {"cargo", "crates.io:443 index.crates.io:443 static.crates.io:443"},
    {"conda", "conda.anaconda.org:443 repo.anaconda.com:443"},
    {"debian",
     "deb.debian.org:80 deb.debian.org:443 security.debian.org:80 security.debian.org:443"},
    {"github", "github.com:443 github.com:22 api.github.com:443 codeload.github.com:443 "
               "*.githubusercontent.com:443"},
    {"gitlab", "gitlab.com:443 gitlab.com:22"},
    {"go", "proxy.golang.org:443 sum.golang.org:443"},
    {"maven", "repo.maven.apache.org:443 repo1.maven.org:443"},
    {"npm", "registry.npmjs.org:443 registry.yarnpkg.com:443"},
    {"pypi", "pypi.org:443 files.pythonhosted.org:443"},
    {"rubygems", "rubygems.org:443 index.rubygems.org:443"},
    {"ubuntu",
     "archive.ubuntu.com:80 archive.ubuntu.com:443 security.ubuntu.com:80 security.ubuntu.com:443"},
};

const char *profile_destinations(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(profiles); i++) {
        if (text_equal(name, profiles[i][0]))
            return profiles[i][1];
    }
    return NULL;
}

int profile_refuse(const char *what, struct error *err)
{
    auto_buffer struct buffer names = {0};

    for (size_t i = 0; i < COUNT_OF(profiles); i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", profiles[i][0]);
    return error_say(err, EINVAL, "%s must stand alone, and be one of %s", what,
                     buffer_text(&names));
}

int policy_check_object(const json_t *value, const char *path, const char *const fields[],
                        struct error *err)
{
    const char *unknown = unknown_field(value, fields);

    if (!json_is_object(value))
        return error_say(err, EINVAL, "%s must be an object", path);
    if (unknown)
        return error_say(err, EINVAL, "%s.%s is not a known field", path, unknown);
    return 0;
}

const json_t *policy_member(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);

    return json_is_null(value) ? NULL : value;
}

static int read_hosts(const char *field, const json_t *value, const char *path, struct hosts *ret,
                      struct error *err)
{
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    bool fits = strlen(text) == json_string_length(value) && hosts_parse(text, ret);
    const char *wanted;

    if (text_equal(field, "ip")) {
        fits = fits && ret->kind == HOSTS_RANGE && !strchr(text, '/');
        wanted = "an IP address, such as 192.0.2.1";
    } else if (text_equal(field, "cidr")) {
        fits = fits && ret->kind == HOSTS_RANGE && strchr(text, '/');
        wanted = "a range, such as 192.0.2.0/24";
    } else if (text_equal(field, "domain")) {
        fits = fits && ret->kind == HOSTS_NAME;
        wanted = "a host name in ASCII, such as example.com";
    } else {
        fits = fits && (ret->kind == HOSTS_BENEATH || ret->kind == HOSTS_ANY);
        wanted = "\"*\" or a pattern such as *.example.com";
    }
    return fits ? 0 : error_say(err, EINVAL, "%s.%s must be %s", path, field, wanted);
}

int destination_read(const json_t *destination, const char *path, struct scope *ret,
                     struct error *err)
{
    static const char *const fields[] = {"port",   "methods",         "path", "ip", "cidr",
                                         "domain", "wildcard_domain", NULL};
    const json_t *port = policy_member(destination, "port");
    const json_t *pattern = policy_member(destination, "path");
    int found = 0;

    if (policy_check_object(destination, path, fields, err) < 0)
        return error_pass(err);
    ret->port = port_from_json(port);
    if (port && !ret->port)
        return error_say(err, EINVAL, "%s.port must be a whole number from 1 to 65535", path);
    if (!methods_from_json(policy_member(destination, "methods"), &ret->methods))
        return error_say(
            err, EINVAL,
            "%s.methods must list some of GET, HEAD, POST, PUT, PATCH, DELETE and OPTIONS", path);
    if (pattern && !path_is_pattern(json_is_string(pattern) ? json_string_value(pattern) : ""))
        return error_say(
            err, EINVAL,
            "%s.path must be whole segments such as /v1/*/issues, with no %%, ;, ? or dot segment",
            path);
    ret->path =
        pattern && json_string_length(pattern) > 1 ? text_copy(json_string_value(pattern)) : NULL;
    for (const char *const *field = fields + 3; *field; field++) {
        const json_t *value = policy_member(destination, *field);
        if (value && read_hosts(*field, value, path, &ret->hosts, err) < 0)
            return error_pass(err);
        found += value != NULL;
    }
    if (found != 1)
        return error_say(
            err, EINVAL,
            "%s must have exactly one of ip, cidr, domain, wildcard_domain and profile", path);
    return 0;
}
