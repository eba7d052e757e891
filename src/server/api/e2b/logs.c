#include "server/api/e2b/logs.h"

#include "protocol/e2b/sandbox_views.h"
#include "server/control/resources/sandboxes.h"

#define DEFAULT_LIMIT 1000

struct filter {
    int64_t from_ms; /* the earliest time, or going backward the latest */
    int64_t limit;
    bool is_backward;
    bool only_errors;
    const char *search;
};

static int read_filter(const struct http_target *target, const char *from_name, struct filter *ret,
                       struct error *err)
{
    const char *from = http_query(target, from_name), *limit = http_query(target, "limit");
    const char *direction = http_query(target, "direction"), *level = http_query(target, "level");
    struct filter filter = {.limit = DEFAULT_LIMIT,
                            .is_backward = text_equal(direction, "backward"),
                            .only_errors = text_equal(level, "warn") || text_equal(level, "error"),
                            .search = http_query(target, "search")};

    filter.from_ms = filter.is_backward ? INT64_MAX : 0;
    if (from && !text_to_integer(from, 0, INT64_MAX, &filter.from_ms))
        return bad_value(err, from_name, "must be a time in milliseconds");
    if (limit && !text_to_integer(limit, 0, INT64_MAX, &filter.limit))
        return bad_value(err, "limit", "must be a count of lines");
    if (direction && !filter.is_backward && !text_equal(direction, "forward"))
        return bad_value(err, "direction", "must be forward or backward");
    if (level && !filter.only_errors && !text_equal(level, "debug") && !text_equal(level, "info"))
        return bad_value(err, "level", "must be debug, info, warn or error");
    *ret = filter;
    return 0;
}

int e2b_logs(struct api_request *request, struct error *err)
{
    bool is_v2 = request->route->variant;
    struct arena *arena = &request->arena;
    struct operation_event_list events = {0};
    struct e2b_logs_v1 logs = {0};
    struct filter filter = {0};

    if (read_filter(&request->http->target, is_v2 ? "cursor" : "start", &filter, err) < 0 ||
        control_lifecycle_events(request->control, &request->caller, request->sandbox.text, 0, 0,
                                 arena, &events, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < events.count && logs.lines.count < (size_t)filter.limit; i++) {
        const struct operation_event *event =
            &events.items[filter.is_backward ? events.count - 1 - i : i];
        int64_t at = event->created_at_ms;
        const char *line =
            arena_format(arena, "%s %s", operation_kind_name(event->kind), event->type);
        bool is_error = text_equal(event->type, "failed");

        if ((filter.is_backward ? at > filter.from_ms : at < filter.from_ms) ||
            (filter.only_errors && !is_error) || (filter.search && !strstr(line, filter.search)))
            continue;
        LIST_ADD(arena, &logs.lines, {at, line});
        LIST_ADD(arena, &logs.entries, {at, line, is_error ? "error" : "info"});
    }

    struct e2b_logs_v2 newer = {logs.entries, logs.entries};
    return reply_message(request, 200,
                         is_v2 ? e2b_logs_v2_message(&newer) : e2b_logs_v1_message(&logs));
}
