/* The events of operations and of states, what a sandbox uses, and its network log. */
#include <poll.h>

#include "lib/http/sse.h"
#include "protocol/api/ids.h"
#include "protocol/api/monitoring.h"
#include "server/api/native/frames.h"
#include "server/api/native/paging.h"
#include "server/api/native/routes.h"
#include "server/api/native/views.h"
#include "server/api/query.h"
#include "server/control/resources/sandboxes.h"
#include "server/control/resources/secrets.h"

/* A stream waits for events only so long at a time, and then checks whether it should end. */
#define EVENT_WAIT_MS 1000
#define METRICS_INTERVAL_MS 1000
#define LOG_INTERVAL_MS 250
#define LOG_BATCH 500
#define CPU_PERIOD_USEC 100000

static void add_record(struct api_request *request, const char *name, int64_t id,
                       struct message data)
{
    sse_open_record(request->http, name, id);
    message_encode(data, ENCODE_COMPACT, &request->http->output);
    sse_close_record(request->http);
}

static void add_heartbeat_if_due(struct api_request *request, int64_t *deadline)
{
    if (deadline_left(*deadline))
        return;
    sse_add_heartbeat(request->http);
    *deadline = deadline_after(HEARTBEAT_MS);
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

static struct operation_event_view view_event(const struct operation_event *event,
                                              struct arena *arena)
{
    return (struct operation_event_view){
        .operation_id = prefixed_id(arena, OPERATION_PREFIX, event->operation.text),
        .sequence = event->sequence,
        .event_type = arena_format(arena, "operation.%s", event->type),
        .event = {view_operation_kind(event->kind, arena), event->state},
        .created_at_ms = event->created_at_ms,
    };
}

/* Of the sandbox or else the operation that the path names. 1 if more may come, and 0 if not. */
static int fetch_events(struct api_request *request, int64_t after, int wait_ms,
                        struct arena *arena, struct operation_event_list *ret, struct error *err)
{
    struct operation_record operation;

    if (*request->sandbox.text)
        return control_lifecycle_events(request->control, &request->caller, request->sandbox.text,
                                        after, wait_ms, arena, ret, err) < 0
                   ? error_pass(err)
                   : 1;
    if (control_get_operation(request->control, &request->caller, request->object.text, 0,
                              &operation, err) < 0 ||
        control_operation_events(request->control, &request->caller, request->object.text, after,
                                 wait_ms, arena, ret, err) < 0)
        return error_pass(err);
    return ret->count || !operation_has_ended(&operation);
}

static int stream_lifecycle_events(struct api_request *request, struct error *err)
{
    int64_t after, heartbeat_at = deadline_after(HEARTBEAT_MS);

    if (frames_last_event_id(request, &after, err) < 0)
        return error_pass(err);
    for (bool begun = false;; begun = true) {
        auto_arena struct arena arena = {0};
        struct operation_event_list events = {0};
        int more = fetch_events(request, after, begun ? EVENT_WAIT_MS : 0, &arena, &events, err);

        if (more < 0 && !(begun && err->code == ENOENT))
            return more;
        if (!begun)
            sse_begin(request->http, 200);
        FOR_EACH (event, events) {
            struct operation_event_view view = view_event(event, &arena);

            after = view.sequence;
            add_record(request, view.event_type, after, operation_event_view_message(&view));
        }
        add_heartbeat_if_due(request, &heartbeat_at);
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

static int get_operation_events(struct api_request *request, struct error *err)
{
    struct operation_event_view_page view = {0};
    struct operation_event_list events = {0};
    struct page_request page;

    if (http_field_has(request->http->head, "Accept", SSE_MEDIA_TYPE))
        return stream_lifecycle_events(request, err);
    if (page_parse(&request->http->target, "events", is_sequence, &page, err) < 0)
        return error_pass(err);

    int64_t after = page.after ? strtoll(page.after, NULL, 10) : 0;
    if (fetch_events(request, after, 0, &request->arena, &events, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < min_size(events.count, page.limit); i++)
        LIST_ADD(&request->arena, &view.data, view_event(&events.items[i], &request->arena));

    auto_free char *last = text_format("%lld", (long long)after + (long long)page.limit);
    view.next_cursor = page_cursor(&page, events.count > page.limit ? last : NULL, &request->arena);
    return reply_message(request, 200, operation_event_view_page_message(&view));
}

static int fetch_stats(struct api_request *request, struct arena *arena, struct stats_view *ret,
                       struct error *err)
{
    struct sandbox_stats stats = {0};
    const struct network_counters *network = &stats.network;

    if (control_stats(request->control, &request->caller, request->sandbox.text, &stats, err) < 0)
        return error_pass(err);
    *ret = (struct stats_view){
        .sandbox_id = prefixed_id(arena, SANDBOX_PREFIX, request->sandbox.text),
        .cpu_max = arena_format(arena, "%lld %d", (long long)stats.vcpus * CPU_PERIOD_USEC,
                                CPU_PERIOD_USEC),
        .bytes_forwarded = network->tx_bytes + network->rx_bytes,
        .cpu_usage_usec = some_integer(stats.cpu_usec),
        .memory_max = some_integer(stats.memory_max_bytes),
        .memory_current = stats.guest.guest_memory_bytes,
        .host_memory_bytes = some_integer(stats.memory_bytes),
        .pids_max = stats.guest.pids_max,
        .pids_current = stats.guest.pids_current,
        .network_tx_bytes = some_integer(network->tx_bytes),
        .network_rx_bytes = some_integer(network->rx_bytes),
        .net_gateway_reachable = some_flag(network->gateway_up),
        .tcp_active_connections = some_integer(network->active_connections),
        .tcp_total_connections = some_integer(network->total_connections),
        .tcp_denied_connections = some_integer(network->denied_connections),
    };
    return 0;
}

static int get_stats(struct api_request *request, struct error *err)
{
    struct stats_view view = {0};

    if (fetch_stats(request, &request->arena, &view, err) < 0)
        return error_pass(err);
    return reply_message(request, 200, stats_view_message(&view));
}

/* The stream ends when the sandbox no longer has a VM. */
static int stream_metrics(struct api_request *request, struct error *err)
{
    for (bool begun = false;; begun = true) {
        auto_arena struct arena arena = {0};
        struct stats_view view = {0};

        if (fetch_stats(request, &arena, &view, err) < 0)
            return begun ? http_stream_end(request->http, err) : error_pass(err);
        if (!begun)
            sse_begin(request->http, 200);
        add_record(request, "metrics", SSE_NO_ID, stats_view_message(&view));
        if (!flush_and_pause(request, METRICS_INTERVAL_MS))
            return 0;
    }
}

struct log_item {
    int64_t id;
    struct message view;
};

struct log_items {
    LIST_MEMBERS(struct log_item);
};

/* A log that clients read in pages, or follow as a stream. */
struct log_source {
    const char *name; /* of its events, and in its cursors */
    /* Adds up to limit items whose ids are above after, oldest first. */
    int (*fetch)(struct api_request *request, int64_t after, size_t limit, struct arena *arena,
                 struct log_items *into, struct error *err);
};

/* The stream ends when the log's sandbox is gone. */
static int follow_log(struct api_request *request, const struct log_source *source, int64_t after,
                      struct error *err)
{
    int64_t heartbeat_at = deadline_after(HEARTBEAT_MS);

    for (bool begun = false;; begun = true) {
        auto_arena struct arena arena = {0};
        struct log_items items = {0};

        if (source->fetch(request, after, LOG_BATCH, &arena, &items, err) < 0)
            return begun && err->code == ENOENT ? http_stream_end(request->http, err)
                                                : error_pass(err);
        if (!begun)
            sse_begin(request->http, 200);
        FOR_EACH (item, items) {
            after = item->id;
            add_record(request, source->name, item->id, item->view);
        }
        add_heartbeat_if_due(request, &heartbeat_at);
        if (!flush_and_pause(request, items.count == LOG_BATCH ? 0 : LOG_INTERVAL_MS))
            return 0;
    }
}

static bool is_log_position(const char *text)
{
    int64_t number;

    return text_to_integer(text, 0, INT64_MAX, &number);
}

/* Replies with a stream if the client accepts one, and otherwise with a page. A client that is not
 * resuming gets the items whose ids are above start. */
static int serve_log(struct api_request *request, const struct log_source *source, int64_t start,
                     struct error *err)
{
    struct opaque_page view = {0};
    struct log_items items = {0};
    struct page_request page;
    int64_t resumed;

    if (http_field_has(request->http->head, "Accept", SSE_MEDIA_TYPE)) {
        if (frames_last_event_id(request, &resumed, err) < 0)
            return error_pass(err);
        return follow_log(request, source, resumed < 0 ? start : resumed, err);
    }
    if (page_parse(&request->http->target, source->name, is_log_position, &page, err) < 0 ||
        source->fetch(request, page.after ? strtoll(page.after, NULL, 10) : start, page.limit + 1,
                      &request->arena, &items, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < min_size(items.count, page.limit); i++)
        LIST_ADD(&request->arena, &view.data, {message_text(items.items[i].view, &request->arena)});
    if (items.count > page.limit) {
        auto_free char *last = text_format("%lld", (long long)items.items[page.limit - 1].id);

        view.next_cursor = page_cursor(&page, last, &request->arena);
    }
    return reply_message(request, 200, opaque_page_message(&view));
}

static int fetch_network_log(struct api_request *request, int64_t after, size_t limit,
                             struct arena *arena, struct log_items *into, struct error *err)
{
    struct network_entry_list entries = {0};

    if (control_network_log(request->control, &request->caller, request->sandbox.text, after, limit,
                            arena, &entries, err) < 0)
        return error_pass(err);
    FOR_EACH (entry, entries) {
        struct network_entry_view *view = ARENA_NEW(arena, struct network_entry_view);

        *view = (struct network_entry_view){*entry, entry->time_ms};
        view->entry.time_ms = 0;
        LIST_ADD(arena, into, {entry->id, network_entry_view_message(view)});
    }
    return 0;
}

static int get_network_log(struct api_request *request, struct error *err)
{
    return serve_log(request, &(struct log_source){"network", fetch_network_log}, 0, err);
}

static int fetch_states(struct api_request *request, int64_t after, size_t limit,
                        struct arena *arena, struct log_items *into, struct error *err)
{
    const char *sandbox = *request->sandbox.text ? request->sandbox.text : NULL;
    struct state_change_list changes = {0};

    if (control_state_changes(request->control, &request->caller, sandbox, after, limit, arena,
                              &changes, err) < 0)
        return error_pass(err);
    FOR_EACH (change, changes) {
        struct state_change_view *view = ARENA_NEW(arena, struct state_change_view);

        *view = (struct state_change_view){
            .id = change->sequence,
            .time_ms = change->created_at_ms,
            .sandbox_id = prefixed_id(arena, SANDBOX_PREFIX, change->sandbox.text),
            .name = change->name,
            .state = sandbox_state_name(change->state),
            .state_reason = change->reason,
            .state_message = change->message,
        };
        LIST_ADD(arena, into, {view->id, state_change_view_message(view)});
    }
    return 0;
}

static int get_state_events(struct api_request *request, struct error *err)
{
    const char *sandbox, *since;
    int64_t since_ms = 0;

    if (query_text(&request->http->target, "sandbox", &sandbox, err) < 0 ||
        query_text(&request->http->target, "since", &since, err) < 0)
        return error_pass(err);
    if (sandbox && !prefixed_id_parse(bytes_of_text(sandbox), SANDBOX_PREFIX, &request->sandbox))
        return bad_value(err, "sandbox", "must be " SANDBOX_PREFIX " and a UUID");
    if (since && !clock_parse(since, &since_ms))
        return bad_value(err, "since", "must be a time such as 2030-01-31T12:00:00Z");
    /* A change's id is its time in microseconds. */
    return serve_log(request, &(struct log_source){"state", fetch_states}, since_ms * 1000 - 1,
                     err);
}

const struct route native_monitoring_routes[] = {
    {"GET", "/v1/operations/{operation_id}/events", get_operation_events, .rights = FOR_SANDBOX},
    {"GET", SANDBOX "/lifecycle-events", stream_lifecycle_events},
    {"GET", "/v1/events", get_state_events},
    {"GET", SANDBOX "/stats", get_stats, .rights = FOR_SANDBOX},
    {"GET", SANDBOX "/metrics-stream", stream_metrics, .rights = FOR_SANDBOX},
    {"GET", SANDBOX "/network-log", get_network_log, .rights = FOR_SANDBOX},
    {NULL},
};
