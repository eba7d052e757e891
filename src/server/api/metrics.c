#include "server/api/metrics.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "server/control/resources/admin.h"
#include "server/control/resources/server_info.h"

#define STATUS_LIMIT 600

static const double bounds[] = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
                                0.25,  0.5,    1,     2.5,  10,    60};
static _Atomic int64_t by_status[STATUS_LIMIT], by_time[COUNT_OF(bounds) + 1], total_ns;

void metrics_count(const struct api_request *request, int64_t began_ns)
{
    int64_t taken_ns = request->http->replied_at_ns - began_ns;
    size_t bucket = 0;

    if (request->http->status <= 0 || request->http->status >= STATUS_LIMIT)
        return;
    while (bucket < COUNT_OF(bounds) && (double)taken_ns > bounds[bucket] * 1e9)
        bucket++;
    by_status[request->http->status]++;
    by_time[bucket]++;
    total_ns += taken_ns;
}

static void write_heading(struct buffer *into, const char *name, const char *type, const char *help)
{
    buffer_printf(into, "# HELP berth_%s %s\n# TYPE berth_%s %s\n", name, help, name, type);
}

static void write_gauge(struct buffer *into, const char *name, const char *help, int64_t value)
{
    write_heading(into, name, "gauge", help);
    buffer_printf(into, "berth_%s %" PRId64 "\n", name, value);
}

static void write_requests(struct buffer *into)
{
    int64_t count = 0;

    write_heading(into, "requests_total", "counter", "Requests to the API, by the reply's status.");
    for (int status = 0; status < STATUS_LIMIT; status++)
        if (by_status[status])
            buffer_printf(into, "berth_requests_total{status=\"%d\"} %" PRId64 "\n", status,
                          (int64_t)by_status[status]);
    write_heading(into, "reply_seconds", "histogram",
                  "From a request's head to the start of its reply.");
    for (size_t i = 0; i < COUNT_OF(bounds); i++)
        buffer_printf(into, "berth_reply_seconds_bucket{le=\"%g\"} %" PRId64 "\n", bounds[i],
                      count += by_time[i]);
    count += by_time[COUNT_OF(bounds)];
    buffer_printf(into,
                  "berth_reply_seconds_bucket{le=\"+Inf\"} %" PRId64
                  "\nberth_reply_seconds_sum %.6f\nberth_reply_seconds_count %" PRId64 "\n",
                  count, (double)total_ns / 1e9, count);
}

static bool is_lasting(enum sandbox_state state)
{
    return state == SANDBOX_RUNNING || state == SANDBOX_PAUSED || state == SANDBOX_SUSPENDED ||
           state == SANDBOX_STOPPED || state == SANDBOX_FAILED;
}

static void write_state(struct buffer *into, enum sandbox_state state, int64_t count)
{
    buffer_printf(into, "berth_sandboxes{state=\"%s\"} %" PRId64 "\n", sandbox_state_name(state),
                  count);
}

/* The lasting states are always listed. Any other follows them while a sandbox is in it. */
static void write_states(const int64_t counts[SANDBOX_STATE_COUNT], struct buffer *into)
{
    write_heading(into, "sandboxes", "gauge", "Sandboxes of all projects, by state.");
    for (enum sandbox_state state = 0; state < SANDBOX_STATE_COUNT; state++) {
        if (is_lasting(state))
            write_state(into, state, counts[state]);
    }
    for (enum sandbox_state state = 0; state < SANDBOX_STATE_COUNT; state++) {
        if (!is_lasting(state) && counts[state])
            write_state(into, state, counts[state]);
    }
}

int metrics_write(struct control *control, struct buffer *into, struct error *err)
{
    int64_t counts[SANDBOX_STATE_COUNT] = {0};
    auto_arena struct arena arena = {0};
    struct node_info node = {0};

    if (control_count_states(control, counts, err) < 0)
        return error_pass(err);
    write_states(counts, into);

    bool is_up =
        control_ready(control, err) == 0 && control_server_info(control, &arena, &node, err) == 0;
    write_gauge(into, "ready", "1 if the server accepts work.", is_up);
    if (is_up) {
        write_gauge(into, "live_vms", "VMs that count against max-sandboxes.",
                    node.capacity.live_sandboxes);
        write_gauge(into, "pool_ready", "Warm sandboxes.", node.pool_ready);
        write_gauge(into, "memory_promised_bytes", "Memory that counts against max-memory.",
                    node.capacity.promised_mib * MIB);
        write_gauge(into, "memory_room_bytes", "Real memory that is free beyond the reserve.",
                    node.capacity.room_mib * MIB);
    }
    write_requests(into);
    return 0;
}
