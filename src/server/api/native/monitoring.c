/* The events of operations and states, what a sandbox uses, and its network log. */
#include <poll.h>

#include "lib/http/sse.h"
#include "protocol/api/input_json.h"
#include "server/api/native/frames.h"
#include "server/api/native/handlers.h"
#include "server/api/native/ids.h"
#include "server/api/native/paging.h"
#include "server/api/native/views.h"
#include "server/api/query.h"
#include "server/control/resources/sandboxes.h"
#include "server/control/resources/secrets.h"

/* How long a wait for events keeps a stream from noticing that it should end. */
#define GLANCE_MS 1000
#define METRICS_INTERVAL_MS 1000
#define LOG_INTERVAL_MS 250
#define LOG_BATCH 500
#define CPU_PERIOD_USEC 100000

static void add_record(struct api_request *request, const char *name, int64_t id, json_t *data)
{
    sse_open_record(request->http, name, id);
    json_append_to(&request->http->output, data);
    sse_close_record(request->http);
    json_decref(data);
}

/* Sends what was added. False if the client has left or the server is stopping within the pause. */
static bool flush_and_pause(struct api_request *request, int pause_ms)
{
    struct pollfd watched[] = {{http_client_fd(request->http), POLLRDHUP},
                               {request->server->stop_fd, POLLIN}};
    struct error ignored;

    return http_stream_flush(request->http, (struct bytes){0}, &ignored) >= 0 &&
           poll(watched, COUNT_OF(watched), pause_ms) <= 0;
}

static json_t *view_event(const json_t *event)
{
    enum operation_kind kind = OPERATION_CREATE;

    (void)operation_kind_parse(json_get_text(event, "kind", NULL), &kind);
    return json_pack("{s:o, s:O, s:s+, s:{s:o, s:O*}, s:o}", "operation_id",
                     native_id(OPERATION_PREFIX, json_get_text(event, "operation", "")), "sequence",
                     json_object_get(event, "sequence"), "event_type", "operation.",
                     json_get_text(event, "type", ""), "event", "kind", view_operation_kind(kind),
                     "sandbox_state", json_object_get(event, "state"), "created_at",
                     view_time(json_get_integer(event, "created_at_ms", 0)));
}

/* 1 with events, or none yet; 0 once none will come. */
static int fetch_events(struct api_request *request, int64_t after, int wait_ms, json_t **ret,
                        struct error *err)
{
    struct operation_record operation;

    if (*request->sandbox.text)
        return control_lifecycle_events(request->control, &request->caller, request->sandbox.text,
                                        after, wait_ms, ret, err) < 0
                   ? error_pass(err)
                   : 1;
    if (control_get_operation(request->control, &request->caller, request->object.text, 0,
                              &operation, err) < 0 ||
        control_operation_events(request->control, &request->caller, request->object.text, after,
                                 wait_ms, ret, err) < 0)
        return error_pass(err);
    return json_array_size(*ret) || !operation_has_ended(&operation);
}

int native_lifecycle_events(struct api_request *request, struct error *err)
{
    int64_t after, heartbeat_at = deadline_after(HEARTBEAT_MS);

    if (frames_last_event_id(request, &after, err) < 0)
        return error_pass(err);
    for (bool begun = false;; begun = true) {
        auto_json json_t *events = NULL;
        int more = fetch_events(request, after, begun ? GLANCE_MS : 0, &events, err);

        if (more < 0 && !(begun && err->code == ENOENT))
            return more;
        if (!begun)
            sse_begin(request->http, 200);
        for (size_t i = 0; i < json_array_size(events); i++) {
            json_t *view = view_event(json_array_get(events, i));
            after = json_get_integer(view, "sequence", after);
            add_record(request, json_get_text(view, "event_type", ""), after, view);
        }
        if (deadline_left(heartbeat_at) == 0) {
            sse_add_heartbeat(request->http);
            heartbeat_at = deadline_after(HEARTBEAT_MS);
        }
        if (more <= 0)
            return http_stream_end(request->http, err);
        if (!flush_and_pause(request, 0))
            return 0;
    }
}

static bool is_sequence(const char *text)
{
    int64_t number;

    return text_to_integer(text, 0, INT32_MAX, &number);
}

int native_operation_events(struct api_request *request, struct error *err)
{
    auto_json json_t *events = NULL;
    struct page_request page;

    if (http_field_has(request->http->head, "Accept", SSE_MEDIA_TYPE))
        return native_lifecycle_events(request, err);
    if (page_parse(&request->http->target, "events", is_sequence, &page, err) < 0)
        return error_pass(err);
    int64_t after = page.after ? strtoll(page.after, NULL, 10) : 0;
    if (fetch_events(request, after, 0, &events, err) < 0)
        return error_pass(err);

    json_t *items = json_array();
    for (size_t i = 0; i < min_size(json_array_size(events), page.limit); i++)
        json_array_append_new(items, view_event(json_array_get(events, i)));
    auto_free char *last = text_format("%lld", (long long)after + (long long)page.limit);
    return page_reply(request, &page, items, json_array_size(events) > page.limit ? last : NULL);
}

static int fetch_stats(struct api_request *request, json_t **ret, struct error *err)
{
    static const char *const renamed[][2] = {
        {"cpu_usage_usec", "cpu_usec"},
        {"memory_max", "memory_max_bytes"},
        {"memory_current", "guest_memory_bytes"},
        {"host_memory_bytes", "memory_bytes"},
        {"pids_max", "pids_max"},
        {"pids_current", "pids_current"},
        {"network_tx_bytes", "tx_bytes"},
        {"network_rx_bytes", "rx_bytes"},
        {"net_gateway_reachable", "gateway_up"},
        {"tcp_active_connections", "active_connections"},
        {"tcp_total_connections", "total_connections"},
        {"tcp_denied_connections", "denied_connections"},
    };
    auto_json json_t *stats = NULL;

    if (control_stats(request->control, &request->caller, request->sandbox.text, &stats, err) < 0)
        return error_pass(err);
    json_object_update(stats, json_object_get(stats, "network"));
    *ret = json_pack("{s:o, s:o, s:i, s:I}", "sandbox_id",
                     native_id(SANDBOX_PREFIX, request->sandbox.text), "cpu_max",
                     json_sprintf("%lld %d",
                                  (long long)json_get_integer(stats, "vcpus", 0) * CPU_PERIOD_USEC,
                                  CPU_PERIOD_USEC),
                     "udp_active_mappings", 0, "bytes_forwarded",
                     (json_int_t)(json_get_integer(stats, "tx_bytes", 0) +
                                  json_get_integer(stats, "rx_bytes", 0)));
    for (size_t i = 0; i < COUNT_OF(renamed); i++) {
        json_t *value = json_object_get(stats, renamed[i][1]);
        json_object_set(*ret, renamed[i][0], value ? value : json_null());
    }
    return 0;
}

int native_stats(struct api_request *request, struct error *err)
{
    json_t *stats = NULL;

    return fetch_stats(request, &stats, err) < 0 ? error_pass(err)
                                                 : reply_json(request, 200, stats);
}

/* It ends when the sandbox no longer has a VM. */
int native_metrics_stream(struct api_request *request, struct error *err)
{
    json_t *stats = NULL;

    if (fetch_stats(request, &stats, err) < 0)
        return error_pass(err);
    sse_begin(request->http, 200);
    do {
        add_record(request, "metrics", SSE_NO_ID, stats);
        if (!flush_and_pause(request, METRICS_INTERVAL_MS))
            return 0;
    } while (fetch_stats(request, &stats, err) >= 0);
    return http_stream_end(request->http, err);
}

static int fetch_log(struct api_request *request, int64_t after, size_t limit, json_t **ret,
                     struct error *err)
{
    json_t *entry;
    size_t i;

    if (control_network_log(request->control, &request->caller, request->sandbox.text, after, limit,
                            ret, err) < 0)
        return error_pass(err);
    json_array_foreach (*ret, i, entry) {
        json_object_set_new(entry, "time", view_time(json_get_integer(entry, "time_ms", 0)));
        (void)json_object_del(entry, "time_ms");
    }
    return 0;
}

struct journal {
    const char *event;
    /* Up to a batch of entries, each with an "id" above after. */
    int (*fetch)(struct api_request *request, int64_t after, size_t limit, json_t **ret,
                 struct error *err);
    size_t batch;
};

/* It ends when what it is about is gone. */
static int follow(struct api_request *request, const struct journal *journal, int64_t after,
                  struct error *err)
{
    int64_t heartbeat_at = deadline_after(HEARTBEAT_MS);

    for (bool begun = false;; begun = true) {
        auto_json json_t *entries = NULL;

        if (journal->fetch(request, after, journal->batch, &entries, err) < 0)
            return begun && err->code == ENOENT ? http_stream_end(request->http, err)
                                                : error_pass(err);
        if (!begun)
            sse_begin(request->http, 200);
        for (size_t i = 0; i < json_array_size(entries); i++) {
            json_t *entry = json_array_get(entries, i);
            after = json_get_integer(entry, "id", after);
            add_record(request, journal->event, after, json_incref(entry));
        }
        if (deadline_left(heartbeat_at) == 0) {
            sse_add_heartbeat(request->http);
            heartbeat_at = deadline_after(HEARTBEAT_MS);
        }
        if (!flush_and_pause(request,
                             json_array_size(entries) == journal->batch ? 0 : LOG_INTERVAL_MS))
            return 0;
    }
}

static bool is_log_position(const char *text)
{
    int64_t number;

    return text_to_integer(text, 0, INT64_MAX, &number);
}

/* A page, or for a client that takes events a stream. start is where a first one begins. */
static int serve_journal(struct api_request *request, const struct journal *journal, int64_t start,
                         struct error *err)
{
    json_t *entries = NULL;
    struct page_request page;
    int64_t resumed;

    if (http_field_has(request->http->head, "Accept", SSE_MEDIA_TYPE))
        return frames_last_event_id(request, &resumed, err) < 0
                   ? error_pass(err)
                   : follow(request, journal, resumed < 0 ? start : resumed, err);
    if (page_parse(&request->http->target, journal->event, is_log_position, &page, err) < 0 ||
        journal->fetch(request, page.after ? strtoll(page.after, NULL, 10) : start, page.limit + 1,
                       &entries, err) < 0)
        return error_pass(err);

    bool more = json_array_remove(entries, page.limit) == 0;
    auto_free char *last = text_format(
        "%lld", (long long)json_get_integer(json_array_get(entries, page.limit - 1), "id", 0));
    return page_reply(request, &page, entries, more ? last : NULL);
}

int native_network_log(struct api_request *request, struct error *err)
{
    return serve_journal(request, &(struct journal){"network", fetch_log, LOG_BATCH}, 0, err);
}

static int fetch_states(struct api_request *request, int64_t after, size_t limit, json_t **ret,
                        struct error *err)
{
    auto_json json_t *changes = NULL;
    json_t *change;
    size_t i;

    if (control_state_changes(request->control, &request->caller,
                              *request->sandbox.text ? request->sandbox.text : NULL, after, limit,
                              &changes, err) < 0)
        return error_pass(err);
    *ret = json_array();
    json_array_foreach (changes, i, change) {
        const char *reason = json_get_text(change, "reason", "");

        json_array_append_new(
            *ret,
            json_pack("{sO so so sO? sO ss? sO?}", "id", json_object_get(change, "sequence"),
                      "time", view_time(json_get_integer(change, "created_at_ms", 0)), "sandbox_id",
                      native_id(SANDBOX_PREFIX, json_get_text(change, "sandbox", "")), "name",
                      json_object_get(change, "name"), "state", json_object_get(change, "state"),
                      "state_reason", *reason ? reason : NULL, "state_message",
                      json_object_get(change, "message")));
    }
    return 0;
}

int native_state_events(struct api_request *request, struct error *err)
{
    const char *sandbox, *since;
    int64_t since_ms = 0;

    if (query_text(&request->http->target, "sandbox", &sandbox, err) < 0 ||
        query_text(&request->http->target, "since", &since, err) < 0)
        return error_pass(err);
    if (sandbox && !native_parse_id(bytes_of_text(sandbox), SANDBOX_PREFIX, &request->sandbox))
        return bad_value(err, "sandbox", "must be " SANDBOX_PREFIX " and a UUID");
    if (since && !clock_parse(since, &since_ms))
        return bad_value(err, "since", "must be a time such as 2030-01-31T12:00:00Z");
    return serve_journal(request, &(struct journal){"state", fetch_states, LOG_BATCH},
                         since_ms * 1000 - 1, err);
}
