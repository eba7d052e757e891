/* Reads the value of each setting that lib/config/settings.h lists. */
#include "lib/config/config.h"

#include <ctype.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "lib/base/log.h"
#include "lib/config/bucket_url.h"
#include "lib/config/listen.h"
#include "lib/config/proxy_url.h"
#include "lib/config/settings.h"
#include "lib/policy/policy.h"
#include "protocol/images/size.h"

#define DEFAULT_OVERCOMMIT 4
#define LIST_LIMIT 1024
#define HOST_NAME_LIMIT 253
#define CA_FILE_LIMIT (4 * MIB)

struct setting {
    const char *name;
    size_t offset;
    int (*read)(const struct setting *setting, struct arena *arena, void *member, const char *value,
                struct error *err);
    int64_t min, max;     /* for set_number */
    const char *words[3]; /* for set_word */
    const char *preset;
};

static char *lower_case(const char *text)
{
    char *copy = text_copy(text);

    for (char *at = copy; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return copy;
}

static int replace_text(struct arena *arena, const char **member, const char *value)
{
    *member = arena_text(arena, value);
    return 0;
}

static int set_number(const struct setting *setting, struct arena *arena, void *member,
                      const char *value, struct error *err)
{
    if (!text_to_integer(value, setting->min, setting->max, member))
        return error_say(err, EINVAL, "%s takes a whole number from %lld to %lld, not \"%.64s\"",
                         setting->name, (long long)setting->min, (long long)setting->max, value);
    return 0;
}

static int set_word(const struct setting *setting, struct arena *arena, void *member,
                    const char *value, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(setting->words) && setting->words[i]; i++) {
        if (strcasecmp(value, setting->words[i]) == 0)
            return replace_text(arena, member, setting->words[i]);
    }
    if (!setting->words[2])
        return error_say(err, EINVAL, "%s takes %s or %s, not \"%.64s\"", setting->name,
                         setting->words[0], setting->words[1], value);
    return error_say(err, EINVAL, "%s takes %s, %s or %s, not \"%.64s\"", setting->name,
                     setting->words[0], setting->words[1], setting->words[2], value);
}

static int set_listen(const struct setting *setting, struct arena *arena, void *member,
                      const char *value, struct error *err)
{
    union socket_address address;

    if (!listen_parse(value, &address))
        return error_say(err, EINVAL,
                         "listen takes a numeric ADDRESS:PORT, such as 127.0.0.1:7420 or "
                         "[::1]:7420, not \"%.64s\"",
                         value);
    return replace_text(arena, member, value);
}

/* The value is never quoted: a mistaken one may hold a password. */
static int set_mirror(const struct setting *setting, struct arena *arena, void *member,
                      const char *value, struct error *err)
{
    auto_free char *url = lower_case(value);
    size_t plain = strspn(url, "abcdefghijklmnopqrstuvwxyz0123456789-._~:/%+[]");

    if (!(text_starts_with(url, "http://") || text_starts_with(url, "https://")) || url[plain])
        return error_say(err, EINVAL,
                         "mirror takes the http or https URL of a Debian archive, with no "
                         "password or query");
    /* apt knows only lower-case schemes, and the path's case matters. */
    size_t scheme = strcspn(url, ":");
    memcpy(url + scheme, value + scheme, strlen(value) - scheme + 1);
    return replace_text(arena, member, url);
}

static bool holds_certificate(struct bytes pem)
{
    BIO *input = BIO_new_mem_buf(pem.ptr, (int)pem.len);
    X509 *certificate = input ? PEM_read_bio_X509(input, NULL, NULL, (void *)"") : NULL;
    bool found = certificate != NULL;

    X509_free(certificate);
    BIO_free(input);
    ERR_clear_error();
    return found;
}

static int set_ca_file(const struct setting *setting, struct arena *arena, void *member,
                       const char *value, struct error *err)
{
    auto_free char *path = realpath(value, NULL);
    auto_buffer struct buffer pem = {0};
    struct stat status;

    if (!path || stat(path, &status) < 0)
        return error_set(err, errno, "%s: %.256s", setting->name, value);
    if (S_ISREG(status.st_mode) && file_read(AT_FDCWD, path, CA_FILE_LIMIT, &pem, err) < 0)
        return error_wrap(err, "%s", setting->name);
    if (!pem.len || !holds_certificate(buffer_bytes(&pem)))
        return error_say(err, EINVAL, "%s: %.256s is not a file of PEM certificates", setting->name,
                         value);
    return replace_text(arena, member, path);
}

static int set_file(const struct setting *setting, struct arena *arena, void *member,
                    const char *value, struct error *err)
{
    /* Links are not resolved, since renewing a certificate often points one at a new file. */
    auto_free char *folder = *value == '/' ? NULL : getcwd(NULL, 0);
    auto_free char *path = text_format("%s%s%s", folder ? folder : "", folder ? "/" : "", value);

    return replace_text(arena, member, path);
}

static int set_domain(const struct setting *setting, struct arena *arena, void *member,
                      const char *value, struct error *err)
{
    auto_free char *name = lower_case(value);

    if (!*name || *name == '.' || strlen(name) > HOST_NAME_LIMIT || name[strlen(name) - 1] == '.' ||
        name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.")])
        return error_say(err, EINVAL,
                         "domain takes a name such as sandboxes.example.com, not \"%.64s\"", value);
    return replace_text(arena, member, name);
}

static int refuse_long_list(const struct setting *setting, struct error *err)
{
    return error_say(err, E2BIG, "%s takes at most %d entries", setting->name, LIST_LIMIT);
}

static int add_resolve(const struct setting *setting, struct arena *arena, void *member,
                       const char *value, struct error *err)
{
    struct text_map *names = member;

    if (names->count >= LIST_LIMIT)
        return refuse_long_list(setting, err);
    return policy_add_resolve(arena, names, value, err) < 0 ? error_wrap(err, "%s", setting->name)
                                                            : 0;
}

static int add_range(const struct setting *setting, struct arena *arena, void *member,
                     const char *value, struct error *err)
{
    struct text_list *ranges = member;

    if (ranges->count >= LIST_LIMIT)
        return refuse_long_list(setting, err);
    return policy_add_open_range(arena, ranges, value, err) < 0
               ? error_wrap(err, "%s", setting->name)
               : 0;
}

static int add_destination(const struct setting *setting, struct arena *arena, void *member,
                           const char *value, struct error *err)
{
    struct policy_destination_list *list = member;
    struct policy_destination destination = {0};

    if (list->count >= LIST_LIMIT)
        return refuse_long_list(setting, err);
    if (policy_parse_destination(arena_text(arena, value), arena, &destination, err) < 0)
        return error_wrap(err, "%s", setting->name);
    LIST_ADD(arena, list, destination);
    return 0;
}

/* The value is never quoted: it may hold a password. */
static int set_proxy(const struct setting *setting, struct arena *arena, void *member,
                     const char *value, struct error *err)
{
    const struct upstream_proxy *proxy = proxy_url_parse(value, arena);

    if (!proxy)
        return error_say(err, EINVAL, "%s takes http://[USER:PASSWORD@]HOST:PORT", setting->name);
    *(const struct upstream_proxy **)member = proxy;
    return 0;
}

/* The value is never quoted: a mistaken one may hold a password. */
static int set_bucket(const struct setting *setting, struct arena *arena, void *member,
                      const char *value, struct error *err)
{
    const struct bucket_url *url = bucket_url_parse(value, arena);

    if (!url)
        return error_say(err, EINVAL,
                         "bucket takes http[s]://HOST[:PORT]/BUCKET[/PREFIX], with no password "
                         "and a path of up to %d letters, digits and ._-/",
                         BUCKET_PATH_LIMIT);
    *(const struct bucket_url **)member = url;
    return 0;
}

static int set_region(const struct setting *setting, struct arena *arena, void *member,
                      const char *value, struct error *err)
{
    if (!*value || value[strspn(value, BUCKET_WORD_CHARACTERS)])
        return error_say(err, EINVAL, "%s takes a name such as us-east-1, not \"%.64s\"",
                         setting->name, value);
    return replace_text(arena, member, value);
}

/* The value is never quoted: it may hold a password. */
static int set_database(const struct setting *setting, struct arena *arena, void *member,
                        const char *value, struct error *err)
{
    if (!text_starts_with(value, "postgres://") && !text_starts_with(value, "postgresql://"))
        return error_say(err, EINVAL, "database takes postgresql://USER@HOST:PORT/NAME");
    return replace_text(arena, member, value);
}

static int set_name(const struct setting *setting, struct arena *arena, void *member,
                    const char *value, struct error *err)
{
    if (!*value || strlen(value) > HOST_NAME_LIMIT)
        return error_say(err, EINVAL, "%s takes 1 to %d characters", setting->name,
                         HOST_NAME_LIMIT);
    return replace_text(arena, member, value);
}

static int add_node(const struct setting *setting, struct arena *arena, void *member,
                    const char *value, struct error *err)
{
    auto_free char *name = lower_case(value);
    const char *colon = strrchr(name, ':');
    size_t length = colon ? (size_t)(colon - name) : 0;
    bool is_bracketed = length > 2 && *name == '[' && colon[-1] == ']';
    struct text_list *addresses = member;
    int64_t port;

    if (addresses->count >= LIST_LIMIT)
        return refuse_long_list(setting, err);
    if (!length || !text_to_integer(colon + 1, 1, UINT16_MAX, &port) ||
        (is_bracketed ? strspn(name + 1, "0123456789abcdef:.") + 2
                      : strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-._")) != length)
        return error_say(err, EINVAL,
                         "node takes HOST:PORT, such as nodes.example.com:7421, not \"%.64s\"",
                         value);
    text_list_add(arena, addresses, name);
    return 0;
}

#define AS_SETTING(name, value, help, member, ...)                                                 \
    {name, offsetof(struct config, member), __VA_ARGS__},

/* clang-format off */
static const struct setting settings[] = {
    SERVE_SETTINGS(AS_SETTING)
    NODE_SETTINGS(AS_SETTING)
    HOST_SETTINGS(AS_SETTING)
    MACHINE_SETTINGS(AS_SETTING)
    SETUP_SETTINGS(AS_SETTING)
};
/* clang-format on */

static const struct setting *find_setting(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (text_equal(name, settings[i].name))
            return &settings[i];
    }
    return NULL;
}

bool config_has_setting(const char *name)
{
    return find_setting(name) != NULL;
}

static int refuse_unknown(const char *key, struct error *err)
{
    auto_buffer struct buffer known = {0};

    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        /* A setting has a second row where two commands describe it differently. */
        if (find_setting(settings[i].name) == &settings[i])
            buffer_printf(&known, "%s%s", i ? ", " : "", settings[i].name);
    }
    return error_say(err, EINVAL, "there is no setting \"%.64s\"; the settings are %s", key,
                     buffer_text(&known));
}

static void *member_of(struct config *config, const struct setting *setting)
{
    return (char *)config + setting->offset;
}

static bool names_a_file(const struct setting *setting)
{
    return setting->read == set_file || setting->read == set_ca_file;
}

int config_set(struct config *config, const char *key, const char *value, struct error *err)
{
    auto_free char *name = lower_case(key);

    for (char *at = name; (at = strchr(at, '_'));)
        *at = '-';

    const struct setting *setting = find_setting(name);
    if (!setting)
        return refuse_unknown(key, err);

    void *member = member_of(config, setting);
    if (setting->read(setting, &config->arena, member, value, err) < 0)
        return error_pass(err);
    LIST_ADD(&config->arena, &config->given,
             {setting->name,
              names_a_file(setting) ? *(const char **)member : arena_text(&config->arena, value)});
    return 0;
}

void config_export(const struct config *config, struct buffer *into)
{
    FOR_EACH (pair, config->given) {
        buffer_append(into, bytes_of(pair->key, strlen(pair->key) + 1));
        buffer_append(into, bytes_of(pair->value, strlen(pair->value) + 1));
    }
}

static const char *take_terminated(struct bytes *in)
{
    const uint8_t *end = in->len ? memchr(in->ptr, '\0', in->len) : NULL;
    struct bytes text;

    return end && bytes_take(in, end + 1 - in->ptr, &text) ? (const char *)text.ptr : NULL;
}

int config_import(struct config *config, struct bytes exported, struct error *err)
{
    while (exported.len) {
        const struct setting *setting = find_setting(take_terminated(&exported));
        const char *value = take_terminated(&exported);

        if (!setting || !value)
            return error_say(err, EBADMSG, "the settings are damaged");

        /* The exporter has resolved and checked each path, and the file may be gone since. */
        void *member = member_of(config, setting);
        if (names_a_file(setting))
            (void)replace_text(&config->arena, member, value);
        else if (setting->read(setting, &config->arena, member, value, err) < 0)
            return error_pass(err);
    }
    return 0;
}

struct config config_defaults(void)
{
    struct config config = {0};
    struct error err;

    for (const struct setting *setting = settings; setting < settings + COUNT_OF(settings);
         setting++) {
        if (setting->preset && setting->read(setting, &config.arena, member_of(&config, setting),
                                             setting->preset, &err) < 0)
            abort();
    }
    return config;
}

void config_free(struct config *config)
{
    arena_free(&config->arena);
    *config = (struct config){0};
}

void config_apply_log_format(const struct config *config)
{
    if (text_equal(config->log_format, "json"))
        log_set_format(log_as_json);
}

int64_t config_memory_limit_mib(const struct config *config)
{
    if (config->max_memory_mib)
        return config->max_memory_mib;
    return DEFAULT_OVERCOMMIT * ((int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / MIB);
}

struct vmm_preference config_vmm_preference(const struct config *config)
{
    return (struct vmm_preference){config->vmm, config->accel,
                                   text_equal(config->unfiltered_firecracker, "allow")};
}

int config_compile_ceiling(const struct config *config, struct arena *arena, struct rule_list *ret,
                           struct error *err)
{
    struct network_policy policy = {
        .egress = {config->ceiling_allow.count ? "deny" : "allow", config->ceiling_allow,
                   config->ceiling_deny},
        .limits = {config->max_connections, config->network_rate_mib * MIB},
        .has_limits = true,
    };

    return policy_compile(&policy, arena, ret, err) < 0 ? error_wrap(err, "the ceiling") : 0;
}
