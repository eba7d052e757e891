/* The keys, their defaults and what each accepts. */
#include "lib/config/config.h"

#include <ctype.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "lib/config/bucket_url.h"
#include "lib/config/listen.h"
#include "lib/config/proxy_url.h"
#include "lib/image/catalog.h"
#include "lib/policy/address.h"
#include "lib/policy/policy.h"

#define DEFAULT_OVERCOMMIT 4
#define LIST_LIMIT 1024
#define HOST_NAME_LIMIT 253
#define CA_FILE_LIMIT (4 * MIB)

struct key {
    const char *name;
    int (*set)(const struct key *key, void *field, const char *value, struct error *err);
    size_t offset;
    int64_t min, max;
    const char *words[3];
};

static char *lower_case(const char *text)
{
    char *copy = text_copy(text);

    for (char *at = copy; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return copy;
}

static int replace_text(char **field, const char *value)
{
    free(*field);
    *field = text_copy(value);
    return 0;
}

static int set_number(const struct key *key, void *field, const char *value, struct error *err)
{
    if (!text_to_integer(value, key->min, key->max, field))
        return error_say(err, EINVAL, "%s takes a whole number from %lld to %lld, not \"%.64s\"",
                         key->name, (long long)key->min, (long long)key->max, value);
    return 0;
}

static int set_word(const struct key *key, void *field, const char *value, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(key->words) && key->words[i]; i++) {
        if (strcasecmp(value, key->words[i]) == 0)
            return replace_text(field, key->words[i]);
    }
    if (!key->words[2])
        return error_say(err, EINVAL, "%s takes %s or %s, not \"%.64s\"", key->name, key->words[0],
                         key->words[1], value);
    return error_say(err, EINVAL, "%s takes %s, %s or %s, not \"%.64s\"", key->name, key->words[0],
                     key->words[1], key->words[2], value);
}

static int set_listen(const struct key *key, void *field, const char *value, struct error *err)
{
    union socket_address address;

    if (!listen_parse(value, &address))
        return error_say(err, EINVAL,
                         "listen takes a numeric ADDRESS:PORT, such as 127.0.0.1:7420 or "
                         "[::1]:7420, not \"%.64s\"",
                         value);
    return replace_text(field, value);
}

/* The value is never quoted: a mistaken one may hold a password. */
static int set_mirror(const struct key *key, void *field, const char *value, struct error *err)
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
    return replace_text(field, url);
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

static int set_ca_file(const struct key *key, void *field, const char *value, struct error *err)
{
    auto_free char *path = realpath(value, NULL);
    auto_buffer struct buffer pem = {0};
    struct stat status;

    if (!path || stat(path, &status) < 0)
        return error_set(err, errno, "%s: %.256s", key->name, value);
    if (S_ISREG(status.st_mode) && file_read(AT_FDCWD, path, CA_FILE_LIMIT, &pem, err) < 0)
        return error_wrap(err, "%s", key->name);
    if (!pem.len || !holds_certificate(buffer_bytes(&pem)))
        return error_say(err, EINVAL, "%s: %.256s is not a file of PEM certificates", key->name,
                         value);
    return replace_text(field, path);
}

static int set_file(const struct key *key, void *field, const char *value, struct error *err)
{
    /* Links stay, since renewing a certificate often repoints one. */
    auto_free char *folder = *value == '/' ? NULL : getcwd(NULL, 0);
    auto_free char *path = text_format("%s%s%s", folder ? folder : "", folder ? "/" : "", value);

    return replace_text(field, path);
}

static int set_domain(const struct key *key, void *field, const char *value, struct error *err)
{
    auto_free char *name = lower_case(value);

    if (!*name || *name == '.' || strlen(name) > HOST_NAME_LIMIT || name[strlen(name) - 1] == '.' ||
        name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.")])
        return error_say(err, EINVAL,
                         "domain takes a name such as sandboxes.example.com, not \"%.64s\"", value);
    return replace_text(field, name);
}

static int refuse_long_list(const struct key *key, struct error *err)
{
    return error_say(err, E2BIG, "%s takes at most %d entries", key->name, LIST_LIMIT);
}

static int add_resolve(const struct key *key, void *field, const char *value, struct error *err)
{
    if (json_object_size(*(json_t **)field) >= LIST_LIMIT)
        return refuse_long_list(key, err);
    return policy_add_resolve(*(json_t **)field, value, err) < 0 ? error_wrap(err, "%s", key->name)
                                                                 : 0;
}

static int add_range(const struct key *key, void *field, const char *value, struct error *err)
{
    if (json_array_size(*(json_t **)field) >= LIST_LIMIT)
        return refuse_long_list(key, err);
    return policy_add_open_range(*(json_t **)field, value, err) < 0
               ? error_wrap(err, "%s", key->name)
               : 0;
}

static int add_destination(const struct key *key, void *field, const char *value, struct error *err)
{
    json_t *list = *(json_t **)field, *destination = NULL;

    if (json_array_size(list) >= LIST_LIMIT)
        return refuse_long_list(key, err);
    if (policy_parse_destination(value, &destination, err) < 0)
        return error_wrap(err, "%s", key->name);
    return json_array_append_new(list, destination);
}

/* The value is never quoted: it may hold a password. */
static int set_proxy(const struct key *key, void *field, const char *value, struct error *err)
{
    json_t *proxy = proxy_url_parse(value);

    if (!proxy)
        return error_say(err, EINVAL, "%s takes http://[USER:PASSWORD@]HOST:PORT", key->name);
    json_decref(*(json_t **)field);
    *(json_t **)field = proxy;
    return 0;
}

/* The value is never quoted: a mistaken one may hold a password. */
static int set_bucket(const struct key *key, void *field, const char *value, struct error *err)
{
    json_t *bucket = bucket_url_parse(value);

    if (!bucket)
        return error_say(err, EINVAL,
                         "bucket takes http[s]://HOST[:PORT]/BUCKET[/PREFIX], with no password "
                         "and a path of up to %d letters, digits and ._-/",
                         BUCKET_PATH_LIMIT);
    json_decref(*(json_t **)field);
    *(json_t **)field = bucket;
    return 0;
}

static int set_region(const struct key *key, void *field, const char *value, struct error *err)
{
    if (!*value || value[strspn(value, BUCKET_WORD_CHARACTERS)])
        return error_say(err, EINVAL, "%s takes a name such as us-east-1, not \"%.64s\"", key->name,
                         value);
    return replace_text(field, value);
}

/* The value is never quoted: it may hold a password. */
static int set_database(const struct key *key, void *field, const char *value, struct error *err)
{
    if (!text_starts_with(value, "postgres://") && !text_starts_with(value, "postgresql://"))
        return error_say(err, EINVAL, "database takes postgresql://USER@HOST:PORT/NAME");
    return replace_text(field, value);
}

static int set_name(const struct key *key, void *field, const char *value, struct error *err)
{
    if (!*value || strlen(value) > HOST_NAME_LIMIT)
        return error_say(err, EINVAL, "%s takes 1 to %d characters", key->name, HOST_NAME_LIMIT);
    return replace_text(field, value);
}

static int add_node(const struct key *key, void *field, const char *value, struct error *err)
{
    auto_free char *name = lower_case(value);
    const char *colon = strrchr(name, ':');
    size_t length = colon ? (size_t)(colon - name) : 0;
    bool is_bracketed = length > 2 && *name == '[' && colon[-1] == ']';
    int64_t port;

    if (json_array_size(*(json_t **)field) >= LIST_LIMIT)
        return refuse_long_list(key, err);
    if (!length || !text_to_integer(colon + 1, 1, UINT16_MAX, &port) ||
        (is_bracketed ? strspn(name + 1, "0123456789abcdef:.") + 2
                      : strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-._")) != length)
        return error_say(err, EINVAL,
                         "node takes HOST:PORT, such as nodes.example.com:7421, not \"%.64s\"",
                         value);
    return json_array_append_new(*(json_t **)field, json_string(name));
}

#define FIELD(name) offsetof(struct config, name)

static const struct key keys[] = {
    {"listen", set_listen, FIELD(listen)},
    {"domain", set_domain, FIELD(domain)},
    {"tls-cert", set_file, FIELD(tls_certificate)},
    {"tls-key", set_file, FIELD(tls_key)},
    {"cluster-ca", set_file, FIELD(cluster_ca)},
    {"cluster-cert", set_file, FIELD(cluster_certificate)},
    {"cluster-key", set_file, FIELD(cluster_key)},
    {"vmm", set_word, FIELD(vmm), .words = {"auto", "firecracker", "qemu"}},
    {"accel", set_word, FIELD(accel), .words = {"auto", "kvm", "tcg"}},
    {"unfiltered-firecracker", set_word, FIELD(unfiltered_firecracker),
     .words = {"allow", "refuse"}},
    {"cgroup", set_file, FIELD(cgroup)},
    {"pool", set_number, FIELD(pool), 0, 256},
    {"resolve", add_resolve, FIELD(resolve)},
    {"open-range", add_range, FIELD(open_ranges)},
    {"upstream-ca", set_ca_file, FIELD(upstream_ca)},
    {"upstream-proxy", set_proxy, FIELD(upstream_proxy)},
    {"ceiling-allow", add_destination, FIELD(ceiling_allow)},
    {"ceiling-deny", add_destination, FIELD(ceiling_deny)},
    {"max-connections", set_number, FIELD(max_connections), 1, POLICY_CONNECTION_LIMIT},
    {"mirror", set_mirror, FIELD(mirror)},
    {"bucket", set_bucket, FIELD(bucket)},
    {"bucket-region", set_region, FIELD(bucket_region)},
    {"bucket-credentials", set_file, FIELD(bucket_credentials)},
    {"secret-key", set_file, FIELD(secret_key)},
    {"cpus", set_number, FIELD(cpus), 1, 32},
    {"memory", set_number, FIELD(memory_mib), 128, 64 * KIB},
    {"disk", set_number, FIELD(disk_mib), DISK_MIN_MIB, DISK_MAX_MIB},
    {"max-sandboxes", set_number, FIELD(max_sandboxes), 1, 10000},
    {"max-memory", set_number, FIELD(max_memory_mib), 0, GIB},
    {"memory-reserve", set_number, FIELD(memory_reserve_mib), 0, GIB},
    {"disk-reserve", set_number, FIELD(disk_reserve_mib), 0, GIB},
    {"log-format", set_word, FIELD(log_format), .words = {"text", "json"}},
    {"log-requests", set_word, FIELD(log_requests), .words = {"yes", "no"}},
    {"database", set_database, FIELD(database)},
    {"node", add_node, FIELD(nodes)},
    {"node-lease", set_number, FIELD(node_lease_s), 3, 1800},
    {"node-name", set_name, FIELD(node_name)},
    {"cache", set_number, FIELD(cache_mib), 0, GIB},
    {"max-image", set_number, FIELD(max_image_mib), 1, MIB},
    {"process-output", set_number, FIELD(process_output_mib), 1, MIB},
    {"sandbox-output", set_number, FIELD(sandbox_output_mib), 1, MIB},
    {"disk-rate", set_number, FIELD(disk_rate_mib), 0, MIB},
    {"disk-iops", set_number, FIELD(disk_iops), 0, GIB},
    {"network-rate", set_number, FIELD(network_rate_mib), 0, MIB},
};

int config_set(struct config *config, const char *key, const char *value, struct error *err)
{
    auto_free char *name = lower_case(key);
    auto_buffer struct buffer known = {0};

    for (char *at = name; (at = strchr(at, '_'));)
        *at = '-';
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (text_equal(name, keys[i].name))
            return keys[i].set(&keys[i], (char *)config + keys[i].offset, value, err);
        buffer_printf(&known, "%s%s", i ? ", " : "", keys[i].name);
    }
    return error_say(err, EINVAL, "there is no setting \"%.64s\"; the settings are %s", key,
                     buffer_text(&known));
}

struct config config_defaults(void)
{
    return (struct config){
        .domain = text_copy("localhost"),
        .bucket_region = text_copy("us-east-1"),
        .cache_mib = 20 * KIB,
        .max_image_mib = 64 * KIB,
        .vmm = text_copy("auto"),
        .accel = text_copy("auto"),
        .resolve = json_object(),
        .nodes = json_array(),
        .node_lease_s = 30,
        .open_ranges = json_array(),
        .ceiling_allow = json_array(),
        .ceiling_deny = json_array(),
        .max_connections = POLICY_CONNECTION_LIMIT,
        .pool = 2,
        .cpus = 1,
        .memory_mib = 512,
        .disk_mib = 8192,
        .max_sandboxes = 256,
        .process_output_mib = 64,
        .sandbox_output_mib = 1024,
    };
}

void config_free(struct config *config)
{
    free(config->listen);
    free(config->domain);
    free(config->tls_certificate);
    free(config->tls_key);
    free(config->cluster_ca);
    free(config->cluster_certificate);
    free(config->cluster_key);
    free(config->vmm);
    free(config->accel);
    free(config->unfiltered_firecracker);
    free(config->upstream_ca);
    free(config->cgroup);
    free(config->mirror);
    free(config->database);
    free(config->node_name);
    json_decref(config->nodes);
    free(config->log_format);
    free(config->log_requests);
    free(config->bucket_region);
    free(config->bucket_credentials);
    free(config->secret_key);
    json_decref(config->bucket);
    json_decref(config->resolve);
    json_decref(config->open_ranges);
    json_decref(config->ceiling_allow);
    json_decref(config->ceiling_deny);
    json_decref(config->upstream_proxy);
    *config = (struct config){0};
}

int64_t config_memory_limit_mib(const struct config *config)
{
    if (config->max_memory_mib)
        return config->max_memory_mib;
    return DEFAULT_OVERCOMMIT * ((int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / MIB);
}

struct engine_wish config_engine_wish(const struct config *config)
{
    return (struct engine_wish){config->vmm, config->accel,
                                text_equal(config->unfiltered_firecracker, "allow")};
}

int config_compile_ceiling(const struct config *config, json_t **ret, struct error *err)
{
    int64_t rate = config->network_rate_mib * MIB;
    auto_json json_t *policy = json_pack(
        "{s{ss sO sO} s{sI so*}}", "egress", "default_action",
        json_array_size(config->ceiling_allow) ? "deny" : "allow", "allow", config->ceiling_allow,
        "deny", config->ceiling_deny, "limits", "connections", (json_int_t)config->max_connections,
        "bytes_per_second", rate ? json_integer(rate) : NULL);

    return policy_compile(policy, ret, err) < 0 ? error_wrap(err, "the ceiling") : 0;
}
