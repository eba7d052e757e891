/* A sandbox's logs, which in berth are the events of its lifecycle. */
#include "server/api/e2b/shared.h"
#include "server/api/native/views.h"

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
    auto_json json_t *events = NULL;
    auto_json json_t *lines = json_array(), *entries = json_array();
    struct filter filter = {0};

    if (read_filter(&request->http->target, is_v2 ? "cursor" : "start", &filter, err) < 0 ||
        control_lifecycle_events(request->control, &request->caller, request->sandbox.text, 0, 0,
                                 &events, err) < 0)
        return error_pass(err);

    size_t count = json_array_size(events);
    for (size_t i = 0; i < count && json_array_size(lines) < (size_t)filter.limit; i++) {
        const json_t *event = json_array_get(events, filter.is_backward ? count - 1 - i : i);
        const char *type = json_get_text(event, "type", "");
        int64_t at = json_get_integer(event, "created_at_ms", 0);
        auto_free char *line = text_format("%s %s", json_get_text(event, "kind", ""), type);
        bool is_error = text_equal(type, "failed");

        if ((filter.is_backward ? at > filter.from_ms : at < filter.from_ms) ||
            (filter.only_errors && !is_error) || (filter.search && !strstr(line, filter.search)))
            continue;
        json_array_append_new(lines,
                              json_pack("{so ss}", "timestamp", view_time(at), "line", line));
        json_array_append_new(entries,
                              json_pack("{so ss ss s{}}", "timestamp", view_time(at), "message",
                                        line, "level", is_error ? "error" : "info", "fields"));
    }
    return reply_json(request, 200,
                      json_pack("{sO sO}", "logs", is_v2 ? entries : lines, "logEntries", entries));
}
