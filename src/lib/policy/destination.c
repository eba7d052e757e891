#include "lib/policy/destination.h"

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

static int read_hosts(const char *field, const char *text, const char *path, struct hosts *ret,
                      struct error *err)
{
    bool fits = hosts_parse(text, ret);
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

int destination_read(const struct policy_destination *destination, const char *path,
                     struct scope *ret, struct error *err)
{
    const struct text_pair hosts[] = {{"ip", destination->ip},
                                      {"cidr", destination->cidr},
                                      {"domain", destination->domain},
                                      {"wildcard_domain", destination->wildcard_domain}};
    int found = 0;

    if (refuse_fault(path, destination->fault, err) < 0)
        return error_pass(err);
    if (destination->port && !is_port(destination->port))
        return error_say(err, EINVAL, "%s.port must be a whole number from 1 to 65535", path);
    if (!methods_from_list(destination->methods, &ret->methods))
        return error_say(
            err, EINVAL,
            "%s.methods must list some of GET, HEAD, POST, PUT, PATCH, DELETE and OPTIONS", path);
    if (destination->path && !path_is_pattern(destination->path))
        return error_say(
            err, EINVAL,
            "%s.path must be whole segments such as /v1/*/issues, with no %%, ;, ? or dot segment",
            path);
    ret->port = (int)destination->port;
    ret->path = destination->path && destination->path[1] ? destination->path : NULL;
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        if (hosts[i].value && read_hosts(hosts[i].key, hosts[i].value, path, &ret->hosts, err) < 0)
            return error_pass(err);
        found += hosts[i].value != NULL;
    }
    if (found != 1)
        return error_say(
            err, EINVAL,
            "%s must have exactly one of ip, cidr, domain, wildcard_domain and profile", path);
    return 0;
}
