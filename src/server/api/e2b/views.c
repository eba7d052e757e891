/* Sandboxes, as E2B's clients expect to see them. */
#include <curl/curl.h>

#include "protocol/reasons.h"
#include "server/api/e2b/shared.h"
#include "server/api/ingress.h"
#include "server/api/native/views.h"
#include "server/control/resources/idle.h"
#include "server/control/resources/volumes.h"

#define SCAN_PAGE 1000
#define CPU_SAMPLE_MS 100
/* How far from now a range of times may end and still get the one sample that there is. */
#define SAMPLE_SLACK_S 5

static json_t *view_identity(struct api_request *request, const struct sandbox_record *sandbox)
{
    int name_length = (int)strcspn(sandbox->template, ":@");
    auto_free char *domain = ingress_domain(request);

    return json_pack("{ss ss% ss% ss ss ss}", "sandboxID", uuid_plain(sandbox->id.text).text,
                     "templateID", sandbox->template, (size_t)name_length, "alias",
                     sandbox->template, (size_t)name_length, "clientID", "berth", "envdVersion",
                     ENVD_VERSION, "domain", domain);
}

/* These tokens can do anything in the sandbox, so a read-only caller gets none. */
static void add_tokens(struct api_request *request, const char *id, json_t *view)
{
    char envd[DERIVED_TOKEN_SIZE], traffic[DERIVED_TOKEN_SIZE];

    control_derive_token(request->control, &request->caller.credential, ENVD_PURPOSE, id, envd);
    control_derive_token(request->control, &request->caller.credential, TRAFFIC_PURPOSE, id,
                         traffic);
    if (!request->caller.is_read_only && !*request->caller.sandbox.text)
        json_object_update_new(
            view, json_pack("{ss ss}", "envdAccessToken", envd, "trafficAccessToken", traffic));
}

int e2b_view_sandbox(struct api_request *request, const char *id, json_t **ret, struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};

    if (control_get(request->control, &request->caller, id, &sandbox, err) < 0)
        return error_pass(err);
    *ret = view_identity(request, &sandbox);
    add_tokens(request, id, *ret);
    return 0;
}

/* berth's metadata can also hold numbers and booleans. */
static json_t *view_metadata(json_t *metadata)
{
    json_t *view = json_object(), *value;
    const char *key;

    json_object_foreach (metadata, key, value) {
        auto_free char *text = json_is_string(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY);
        json_object_set_new(view, key, text ? json_string(text) : json_incref(value));
    }
    return view;
}

static json_t *view_mounts(struct api_request *request, const json_t *mounts)
{
    json_t *view = json_array();
    struct error ignored;

    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const char *id = json_get_text(json_array_get(mounts, i), "volume", "");
        auto_volume_record struct volume_record volume = {0};

        (void)control_get_volume(request->control, &request->caller, id, &volume, &ignored);
        json_array_append_new(view,
                              json_pack("{ss ss}", "name", volume.name ? volume.name : id, "path",
                                        json_get_text(json_array_get(mounts, i), "mount", "")));
    }
    return view;
}

static json_t *view_listed(struct api_request *request, const struct sandbox_record *sandbox)
{
    json_t *view = view_identity(request, sandbox);
    int64_t end = json_get_integer(json_object_get(sandbox->idle, "lease"), "ends_at_ms",
                                   idle_expiry(sandbox));

    json_object_update_new(
        view,
        json_pack("{so so sI sI sI ss so so sn sn}", "startedAt", view_time(sandbox->created_at_ms),
                  "endAt", view_time(end ? end : sandbox->created_at_ms + IDLE_MAX_MS), "cpuCount",
                  (json_int_t)sandbox->effective.vcpus, "memoryMB",
                  (json_int_t)sandbox->effective.memory_mib, "diskSizeMB",
                  (json_int_t)sandbox->effective.disk_mib, "state",
                  e2b_is_running(sandbox->state) ? "running" : "paused", "metadata",
                  view_metadata(sandbox->metadata), "volumeMounts",
                  view_mounts(request, sandbox->volumes), "pausedRetentionSeconds", "expiresAt"));
    return view;
}

int e2b_get(struct api_request *request, struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};
    auto_json json_t *ports = NULL;
    struct caller owner;

    if (control_get(request->control, &request->caller, request->sandbox.text, &sandbox, err) < 0 ||
        control_find_port(request->control, sandbox.id.text, ANY_PORT, &ports, &owner, err) < 0)
        return error_pass(err);

    const char *at_end = json_get_text(json_object_get(sandbox.idle, "lease"), "action",
                                       idle_deletes(sandbox.idle) ? "delete" : "suspend");
    json_t *view = view_listed(request, &sandbox), *network = e2b_view_network(sandbox.policy);
    json_object_update_new(network,
                           json_pack("{sb sO*}", "allowPublicTraffic",
                                     text_equal(json_get_text(ports, "access", NULL), "public"),
                                     "maskRequestHost", json_object_get(ports, "host")));
    json_object_update_new(
        view, json_pack("{sb so s{sb ss}}", "allowInternetAccess",
                        text_equal(json_get_text(json_object_get(sandbox.policy, "egress"),
                                                 "default_action", NULL),
                                   "allow"),
                        "network", network, "lifecycle", "autoResume",
                        json_get_flag(sandbox.idle, "wakes_on_access", false), "onTimeout",
                        text_equal(at_end, "delete") ? "kill" : "pause"));
    add_tokens(request, sandbox.id.text, view);
    return reply_json(request, 200, view);
}

/* The SDKs encode each side twice more than the query does. The caller frees it. */
static char *decode_twice(const char *text)
{
    char *spaced = text_copy(text);

    for (char *at = spaced; (at = strchr(at, '+'));)
        *at = ' ';

    char *once = curl_easy_unescape(NULL, spaced, 0, NULL);
    char *twice = curl_easy_unescape(NULL, once ? once : "", 0, NULL);
    free(spaced);
    spaced = text_copy(twice ? twice : "");
    curl_free(once);
    curl_free(twice);
    return spaced;
}

static bool has_metadata(const json_t *metadata, const char *filter)
{
    auto_free char *pairs = text_copy(filter ? filter : "");

    for (char *rest = pairs, *pair; (pair = strsep(&rest, "&")) && *pair;) {
        auto_free char *key = decode_twice(strsep(&pair, "="));
        auto_free char *value = decode_twice(pair ? pair : "");

        if (!text_equal(json_get_text(metadata, key, NULL), value))
            return false;
    }
    return true;
}

static bool is_wanted(struct api_request *request, const struct sandbox_record *sandbox,
                      int64_t started_after)
{
    const struct http_target *target = &request->http->target;
    const char *states = request->route->variant ? "running" : http_query(target, "state");
    const char *template = http_query(target, "template");
    auto_json json_t *metadata = view_metadata(sandbox->metadata);

    return sandbox->state != SANDBOX_DELETING && sandbox->created_at_ms >= started_after &&
           (!states || http_query_count(target, "state") > 1 ||
            strstr(states, e2b_is_running(sandbox->state) ? "running" : "paused")) &&
           (!template || (text_starts_with(sandbox->template, template) &&
                          strchr(":@", sandbox->template[strlen(template)]))) &&
           has_metadata(metadata, http_query(target, "metadata"));
}

/* Appends the ids of those that match, newest first, until there are enough or stop_at is reached.
 */
static int scan(struct api_request *request, const char *start_after, const char *stop_at,
                size_t enough, json_t *ids, struct error *err)
{
    const char *since = http_query(&request->http->target, "startedAfter");
    struct uuid last = {0};
    int64_t started_after = 0;

    if (since && !clock_parse(since, &started_after))
        return bad_value(err, "startedAfter", "must be an RFC 3339 time");
    text_set(last.text, sizeof(last.text), start_after ? start_after : "");
    for (bool more = true; more;) {
        auto_sandbox_page struct sandbox_page page = {0};

        if (control_list(request->control, &request->caller,
                         &(struct list_query){*last.text ? last.text : NULL, .limit = SCAN_PAGE},
                         &page, err) < 0)
            return error_pass(err);
        for (size_t i = 0; i < page.count; i++) {
            last = page.items[i].id;
            if (json_array_size(ids) == enough || (stop_at && strcmp(last.text, stop_at) <= 0))
                return 0;
            if (is_wanted(request, &page.items[i], started_after))
                json_array_append_new(ids, json_string(last.text));
        }
        more = page.more;
    }
    return 0;
}

int e2b_list(struct api_request *request, struct error *err)
{
    const char *token = http_query(&request->http->target, "nextToken");
    bool ascends = text_equal(http_query(&request->http->target, "order"), "asc");
    auto_json json_t *ids = json_array();
    struct uuid cursor;
    size_t limit = 0;

    if (token && !uuid_parse(token, &cursor))
        return bad_value(err, "nextToken", "must be one that this server gave");
    token = token ? cursor.text : NULL;
    if (e2b_page_limit(request, &limit, err) < 0 ||
        scan(request, ascends ? NULL : token, ascends ? token : NULL,
             ascends ? SIZE_MAX : limit + 1, ids, err) < 0)
        return error_pass(err);

    size_t count = json_array_size(ids);
    json_t *views = json_array();
    for (size_t i = 0; i < min_size(count, limit); i++) {
        const char *id = json_string_value(json_array_get(ids, ascends ? count - 1 - i : i));
        auto_sandbox_record struct sandbox_record sandbox = {0};

        if (control_get(request->control, &request->caller, id, &sandbox, err) >= 0)
            json_array_append_new(views, view_listed(request, &sandbox));
        if (i + 1 == limit && count > limit)
            http_add_field(request->http, "X-Next-Token", id);
    }
    return reply_json(request, 200, views);
}

static bool covers_now(const struct http_target *target, int64_t now_s)
{
    const char *start = http_query(target, "start"), *end = http_query(target, "end");

    return (!start || strtoll(start, NULL, 10) <= now_s + SAMPLE_SLACK_S) &&
           (!end || strtoll(end, NULL, 10) >= now_s - SAMPLE_SLACK_S);
}

int e2b_metrics(struct api_request *request, struct error *err)
{
    auto_json json_t *before = NULL, *stats = NULL;
    int64_t began = clock_wall_ms();

    if (control_stats(request->control, &request->caller, request->sandbox.text, &before, err) < 0)
        return error_is(err, REASON_SANDBOX_NOT_RUNNING) ? reply_json(request, 200, json_array())
                                                         : error_pass(err);
    if (!covers_now(&request->http->target, began / 1000))
        return reply_json(request, 200, json_array());
    clock_sleep_ms(CPU_SAMPLE_MS);
    if (control_stats(request->control, &request->caller, request->sandbox.text, &stats, err) < 0)
        return error_pass(err);

    int64_t now = clock_wall_ms(), cpus = json_get_integer(stats, "vcpus", 1);
    double percent =
        (double)(json_get_integer(stats, "cpu_usec", 0) - json_get_integer(before, "cpu_usec", 0)) /
        (double)(10 * (now - began + 1) * cpus);
    static const char *const amounts[][2] = {
        {"memUsed", "guest_memory_bytes"}, {"memTotal", "memory_max_bytes"},
        {"memCache", "guest_cache_bytes"}, {"diskUsed", "disk_bytes"},
        {"diskTotal", "disk_max_bytes"},   {"cpuCount", "vcpus"}};
    json_t *sample =
        json_pack("{so sI sf}", "timestamp", view_time(now), "timestampUnix",
                  (json_int_t)(now / 1000), "cpuUsedPct", percent < 100 ? percent : 100);
    for (size_t i = 0; i < COUNT_OF(amounts); i++)
        json_object_set_new(sample, amounts[i][0],
                            json_integer(json_get_integer(stats, amounts[i][1], 0)));
    return reply_json(request, 200, json_pack("[o]", sample));
}
