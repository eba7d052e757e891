#include "server/api/e2b/options.h"

#include "protocol/reasons.h"

#define EGRESS(prefix) " " prefix "allowOut " prefix "denyOut " prefix "rules.*.transform.headers "
#define PAGING " ?limit ?nextToken "
#define NAME_SHOWN 64

/* Each option has a space on both sides. It is ?NAME for a query parameter, and otherwise a path in
 * the body, in which * stands for any key and arrays are passed through. With =VALUE, only that
 * value is honoured: it is how berth behaves anyway. */
static const struct {
    e2b_handler *handle;
    const char *options;
} honoured[] = {
    /* E2B ignores secure too, as tokens are always needed. The SDKs act on mcp themselves. */
    {e2b_create,
     " templateID timeout cpuCount memoryMB autoPause autoPauseMemory autoResume.enabled secure mcp"
     " metadata envVars volumeMounts.name volumeMounts.path allow_internet_access"
     " network.allowPublicTraffic network.maskRequestHost"
     " network.exposeLocalhostPorts=true" EGRESS("network.")},
    {e2b_update_network, " allow_internet_access" EGRESS("")},
    {e2b_list, " ?metadata ?state ?order ?startedAfter ?template" PAGING},
    {e2b_connect, " timeout memory autoPause "},
    {e2b_set_timeout, " timeout "},
    {e2b_pause, " memory requireHealthyGuest=false "},
    {e2b_fork, " timeout count "},
    {e2b_snapshot, " name memory=true "},
    {e2b_metrics, " ?start ?end "},
    {e2b_logs, " ?start ?cursor ?limit ?direction ?level ?search "},
    {e2b_list_snapshots, " ?sandboxID ?name" PAGING},
    {e2b_add_tags, " target tags "},
    {e2b_delete_tags, " name tags "},
    {e2b_request_build, " name alias tags cpuCount memoryMB minFreeDiskMb=0 "},
    {e2b_upload, " ?signature "},
    /* The last three are for the SDKs' own packing of files, though they send them along. */
    {e2b_start_build, " fromImage fromTemplate fromImageRegistry force startCmd readyCmd steps.type"
                      " steps.args steps.filesHash steps.force steps.forceUpload"
                      " steps.resolveSymlinks steps.gzip "},
    /* Every line has the level info. */
    {e2b_build_status, " ?logsOffset ?limit ?level=debug ?level=info "},
    {e2b_put_secret, " name value metadata randomizedPlaceholder=false "},
    {e2b_get_secret, " ?includePlaceholder "},
    {e2b_list_secrets, PAGING},
    {e2b_create_volume, " name "},
    {e2b_volume_content, " ?path ?depth ?force ?uid ?gid ?mode uid gid mode "},
};

/* The name is the client's, and must not pass for more than one step of one option. */
static bool is_listed(const char *options, const char *prefix, const char *name, const char *ending)
{
    if (!*name || strlen(name) > NAME_SHOWN || strpbrk(name, " .=?"))
        return false;

    auto_free char *wanted = text_format(" %s%s%s", prefix, name, ending);
    return strstr(options, wanted) != NULL;
}

/* value is NULL if it is no single word. */
static int check_value(const char *options, const char *prefix, const char *name, const char *value,
                       struct error *err)
{
    auto_free char *ending = value && !strchr(value, ' ') ? text_format("=%s ", value) : NULL;

    if (is_listed(options, prefix, name, " ") ||
        (ending && is_listed(options, prefix, name, ending)))
        return 0;
    return error_refuse(err, EINVAL, REASON_BAD_VALUE,
                        "%s%.*s is not supported by berth%s; leave it out",
                        prefix + (*prefix == '?'), NAME_SHOWN, name,
                        is_listed(options, prefix, name, "=") ? " with this value" : "");
}

static bool is_empty(const json_t *value)
{
    return !json_is_boolean(value) && !json_is_number(value) && !json_string_length(value) &&
           !json_array_size(value) && !json_object_size(value);
}

static int check_members(const char *options, const char *prefix, json_t *object,
                         struct error *err);

/* The handlers refuse a value of the wrong shape. */
static int check_inside(const char *options, const char *prefix, const char *name, json_t *value,
                        struct error *err)
{
    auto_free char *inner = text_format("%s%s.", prefix, name);

    for (size_t i = 0; i < json_array_size(value); i++) {
        if (check_members(options, inner, json_array_get(value, i), err) < 0)
            return error_pass(err);
    }
    return check_members(options, inner, value, err);
}

static int check_members(const char *options, const char *prefix, json_t *object, struct error *err)
{
    bool is_map = is_listed(options, prefix, "*", ".");
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value) {
        const char *name = is_map ? "*" : key;
        auto_free char *word = json_is_boolean(value) || json_is_number(value)
                                   ? json_dumps(value, JSON_ENCODE_ANY)
                                   : NULL;

        if (!is_empty(value) && (is_listed(options, prefix, name, ".")
                                     ? check_inside(options, prefix, name, value, err)
                                     : check_value(options, prefix, name, word, err)) < 0)
            return error_pass(err);
    }
    return 0;
}

int e2b_check_options(const struct route *route, const struct http_target *target,
                      const json_t *body, struct error *err)
{
    const char *options = "";
    size_t position = 0;

    for (size_t i = 0; i < COUNT_OF(honoured); i++) {
        if (honoured[i].handle == route->handle)
            options = honoured[i].options;
    }
    for (const char *name, *value; (name = http_query_next(target, &position, &value));) {
        if (*value && check_value(options, "?", name, value, err) < 0)
            return error_pass(err);
    }
    return check_members(options, "", (json_t *)body, err);
}
