#include "server/api/e2b/views.h"

#include <curl/curl.h>

#include "server/api/e2b/lifecycle.h"
#include "server/api/e2b/network.h"
#include "server/api/ingress.h"
#include "server/control/resources/guest_calls.h"
#include "server/control/resources/idle.h"
#include "server/control/resources/ports.h"
#include "server/control/resources/sandboxes.h"
#include "server/control/resources/volumes.h"

#define SCAN_PAGE 1000
#define CPU_SAMPLE_MS 100
/* berth keeps no history of metrics. A range of times gets one fresh sample if it comes this close
 * to the present. */
#define SAMPLE_SLACK_S 5

static struct e2b_sandbox_identity view_identity(struct api_request *request,
                                                 const struct sandbox_record *sandbox)
{
    struct arena *arena = &request->arena;
    auto_free char *domain = ingress_domain(request);
    const char *template =
        arena_text_of_bytes(arena, bytes_of(sandbox->template, strcspn(sandbox->template, ":@")));

    return (struct e2b_sandbox_identity){.sandbox_id =
                                             arena_text(arena, uuid_plain(sandbox->id.text).text),
                                         .template_id = template,
                                         .alias = template,
                                         .client_id = "berth",
                                         .envd_version = ENVD_VERSION,
                                         .domain = arena_text(arena, domain)};
}

static const char *derive_token(struct api_request *request, const char *purpose, const char *id)
{
    char *token = arena_alloc(&request->arena, DERIVED_TOKEN_SIZE);

    control_derive_token(request->control, &request->caller.credential, purpose, id, token);
    return token;
}

/* These tokens can do anything in the sandbox, so a caller with fewer rights gets none. */
static struct e2b_access_tokens view_tokens(struct api_request *request, const char *id)
{
    if (request->caller.is_read_only || *request->caller.sandbox.text)
        return (struct e2b_access_tokens){0};
    return (struct e2b_access_tokens){derive_token(request, ENVD_PURPOSE, id),
                                      derive_token(request, TRAFFIC_PURPOSE, id)};
}

int e2b_view_access(struct api_request *request, const char *id, struct e2b_sandbox_access *ret,
                    struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};

    if (control_get(request->control, &request->caller, id, &sandbox, err) < 0)
        return error_pass(err);
    *ret = (struct e2b_sandbox_access){view_identity(request, &sandbox), view_tokens(request, id)};
    return 0;
}

static struct e2b_mount_list view_mounts(struct api_request *request,
                                         struct volume_mount_list mounts)
{
    struct arena *arena = &request->arena;
    struct e2b_mount_list view = {0};
    struct error ignored;

    FOR_EACH (mount, mounts) {
        const char *id = mount->volume.text;
        auto_volume_record struct volume_record volume = {0};

        (void)control_get_volume(request->control, &request->caller, id, &volume, &ignored);
        LIST_ADD(
            arena, &view,
            {arena_text(arena, volume.name ? volume.name : id), arena_text(arena, mount->mount)});
    }
    return view;
}

/* The result borrows nothing from the record. */
static struct e2b_sandbox_summary view_summary(struct api_request *request,
                                               const struct sandbox_record *sandbox)
{
    int64_t end_ms = idle_expiry(sandbox);

    return (struct e2b_sandbox_summary){
        .identity = view_identity(request, sandbox),
        .started_at_ms = sandbox->created_at_ms,
        .end_at_ms = end_ms ? end_ms : sandbox->created_at_ms + IDLE_MAX_MS,
        .vcpus = sandbox->effective.vcpus,
        .memory_mib = sandbox->effective.memory_mib,
        .disk_mib = sandbox->effective.disk_mib,
        .state = e2b_is_running(sandbox->state) ? "running" : "paused",
        .metadata = e2b_metadata_of(sandbox->settings.metadata, &request->arena),
        .mounts = view_mounts(request, sandbox->settings.volumes)};
}

int e2b_get(struct api_request *request, struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};
    struct port_setting ports = {0};
    struct caller owner;

    if (control_get(request->control, &request->caller, request->sandbox.text, &sandbox, err) < 0 ||
        control_find_port(request->control, sandbox.id.text, ANY_PORT, &request->arena, &ports,
                          &owner, err) < 0)
        return error_pass(err);

    struct e2b_sandbox_detail view = {
        .summary = view_summary(request, &sandbox),
        .network = {.is_public = text_equal(ports.access, "public"), .masked_host = ports.host},
        .lifecycle = {flag_or(sandbox.settings.idle.wakes_on_access, false),
                      e2b_deletes_at_timeout(&sandbox) ? "kill" : "pause"},
        .tokens = view_tokens(request, sandbox.id.text)};
    view.has_internet = e2b_view_egress(sandbox.settings.policy, &request->arena, &view.network);
    return reply_message(request, 200, e2b_sandbox_detail_message(&view));
}

/* The SDKs percent-encode the keys and values of a metadata filter twice, beyond the encoding of
 * the query itself. The caller frees the result. */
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

static bool has_metadata(const struct sandbox_record *sandbox, const char *filter)
{
    auto_arena struct arena arena = {0};
    struct text_map metadata = e2b_metadata_of(sandbox->settings.metadata, &arena);
    char *pairs = arena_text(&arena, filter);

    for (char *rest = pairs, *pair; (pair = strsep(&rest, "&")) && *pair;) {
        auto_free char *key = decode_twice(strsep(&pair, "="));
        auto_free char *value = decode_twice(pair ? pair : "");

        if (!text_equal(text_map_get(metadata, key), value))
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
    const char *metadata = http_query(target, "metadata");

    return sandbox->state != SANDBOX_DELETING && sandbox->created_at_ms >= started_after &&
           (!states || http_query_count(target, "state") > 1 ||
            strstr(states, e2b_is_running(sandbox->state) ? "running" : "paused")) &&
           (!template || (text_starts_with(sandbox->template, template) &&
                          strchr(":@", sandbox->template[strlen(template)]))) &&
           (!metadata || has_metadata(sandbox, metadata));
}

/* Appends the ids of those that match, newest first, until there are enough or stop_at is reached.
 */
static int scan(struct api_request *request, const char *start_after, const char *stop_at,
                size_t enough, struct uuid_list *ids, struct error *err)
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
            if (ids->count == enough || (stop_at && strcmp(last.text, stop_at) <= 0))
                return 0;
            if (is_wanted(request, &page.items[i], started_after))
                LIST_ADD(&request->arena, ids, last);
        }
        more = page.more;
    }
    return 0;
}

int e2b_list(struct api_request *request, struct error *err)
{
    const char *token = http_query(&request->http->target, "nextToken");
    bool ascends = text_equal(http_query(&request->http->target, "order"), "asc");
    struct uuid_list ids = {0};
    struct uuid cursor;
    size_t limit = 0;

    if (token && !uuid_parse(token, &cursor))
        return bad_value(err, "nextToken", "must be one that this server gave");
    token = token ? cursor.text : NULL;
    if (e2b_page_limit(request, &limit, err) < 0 ||
        scan(request, ascends ? NULL : token, ascends ? token : NULL,
             ascends ? SIZE_MAX : limit + 1, &ids, err) < 0)
        return error_pass(err);

    size_t count = ids.count;
    struct e2b_sandbox_list views = {0};
    for (size_t i = 0; i < min_size(count, limit); i++) {
        const char *id = ids.items[ascends ? count - 1 - i : i].text;
        auto_sandbox_record struct sandbox_record sandbox = {0};

        if (control_get(request->control, &request->caller, id, &sandbox, err) >= 0)
            LIST_ADD(&request->arena, &views, view_summary(request, &sandbox));
        if (i + 1 == limit && count > limit)
            http_add_field(request->http, "X-Next-Token", id);
    }
    return reply_message(request, 200, e2b_sandbox_list_message(&views));
}

static bool covers_now(const struct http_target *target, int64_t now_s)
{
    const char *start = http_query(target, "start"), *end = http_query(target, "end");

    return (!start || strtoll(start, NULL, 10) <= now_s + SAMPLE_SLACK_S) &&
           (!end || strtoll(end, NULL, 10) >= now_s - SAMPLE_SLACK_S);
}

int e2b_metrics(struct api_request *request, struct error *err)
{
    const char *id = request->sandbox.text;
    struct sandbox_stats before = {0}, after = {0};
    struct e2b_metrics_samples samples = {0};
    int64_t began = clock_wall_ms();
    int result = control_stats(request->control, &request->caller, id, &before, err);

    if (result < 0 && !error_is(err, REASON_SANDBOX_NOT_RUNNING))
        return error_pass(err);
    if (result < 0 || !covers_now(&request->http->target, began / 1000))
        return reply_message(request, 200, e2b_metrics_samples_message(&samples));
    clock_sleep_ms(CPU_SAMPLE_MS);
    if (control_stats(request->control, &request->caller, id, &after, err) < 0)
        return error_pass(err);

    int64_t now = clock_wall_ms();
    double percent = (double)(after.cpu_usec - before.cpu_usec) /
                     (double)(10 * (now - began + 1) * (after.vcpus ? after.vcpus : 1));
    LIST_ADD(&request->arena, &samples,
             {.time_ms = now,
              .time_s = now / 1000,
              .cpu_percent = percent < 100 ? percent : 100,
              .memory_used = integer_or(after.guest.guest_memory_bytes, 0),
              .memory_total = after.memory_max_bytes,
              .memory_cache = integer_or(after.guest.guest_cache_bytes, 0),
              .disk_used = integer_or(after.guest.disk_bytes, 0),
              .disk_total = integer_or(after.guest.disk_max_bytes, 0),
              .vcpus = after.vcpus});
    return reply_message(request, 200, e2b_metrics_samples_message(&samples));
}
