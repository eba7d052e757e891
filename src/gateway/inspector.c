#include "gateway/inspector.h"

#define RECORD_ALERT 21
#define RECORD_HANDSHAKE 22
#define RECORD_HEADER_SIZE 5

static int feed_hello(struct inspector *inspector, struct bytes bytes, struct error *err)
{
    struct bytes name;
    int result = client_hello_feed(&inspector->hello, bytes, &name);

    if (result == -EAGAIN)
        return INSPECTION_HOLD;
    if (result < 0)
        return error_say(err, result, "its TLS hello is %s",
                         result == -EMSGSIZE ? "over 64 KiB" : "malformed");
    if (name.len && inspector->check.run(inspector->check.context, name, err) < 0)
        return error_pass(err);
    client_hello_free(&inspector->hello);
    inspector->stage = INSPECTING_REST;
    inspector->http.unwatched = UNWATCHED_FOREVER;
    return INSPECTION_PASS;
}

/* Some servers skip an alert ahead of the hello, so an alert counts as TLS too, and is refused. The
 * start of an SSL 3.0 record is also a little-endian length of 790 in other protocols, so for that
 * version more of the header must match. */
static bool may_be_tls(struct bytes start)
{
    const uint8_t *at = start.ptr;

    if ((at[0] != RECORD_HANDSHAKE && at[0] != RECORD_ALERT) || (start.len > 1 && at[1] != 3))
        return false;
    return start.len <= RECORD_HEADER_SIZE || at[2] ||
           (at[0] == RECORD_HANDSHAKE && (at[3] || at[4]) && at[RECORD_HEADER_SIZE] == 1);
}

int inspector_feed(struct inspector *inspector, struct bytes bytes, struct error *err)
{
    auto_buffer struct buffer start = {0};

    if (inspector->stage == INSPECTING_START && bytes.len) {
        buffer_append(&inspector->start, bytes);
        bool is_tls = may_be_tls(buffer_bytes(&inspector->start));
        if (is_tls && inspector->start.len <= RECORD_HEADER_SIZE)
            return INSPECTION_PASS;
        inspector->stage = is_tls ? INSPECTING_HELLO : INSPECTING_REST;
        start = inspector->start;
        inspector->start = (struct buffer){0};
        bytes = buffer_bytes(&start);
    }
    if (inspector->stage == INSPECTING_HELLO)
        return feed_hello(inspector, bytes, err);
    return http_watch_feed(&inspector->http, bytes, inspector->check, err);
}

uint64_t inspector_unwatched(const struct inspector *inspector)
{
    return inspector->http.unwatched;
}

void inspector_skip(struct inspector *inspector, uint64_t count)
{
    http_watch_skip(&inspector->http, count);
}

void inspector_free(struct inspector *inspector)
{
    buffer_free(&inspector->start);
    client_hello_free(&inspector->hello);
    http_watch_free(&inspector->http);
}
