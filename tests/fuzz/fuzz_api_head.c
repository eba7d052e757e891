/* What the API reads from a request's target and headers. The input stands for each of them. */
#include "server/api/native/attach_token.h"
#include "server/api/native/dialect.h"
#include "server/api/native/frames.h"
#include "server/api/native/paging.h"
#include "server/api/query.h"

static void read_target(const char *text)
{
    struct bytes parameters[ROUTE_PARAMETER_LIMIT];
    struct http_target target;
    struct page_request page;
    struct error err;
    bool flag;

    if (http_target_parse(text, &target, &err) == 0) {
        FOR_EACH_ROUTE (route, &native_dialect)
            (void)route_matches(route->pattern, buffer_text(&target.path), parameters);
        if (page_parse(&target, "list", page_position_is_uuid, &page, &err) == 0 &&
            (page.limit < 1 || page.limit > 1000))
            abort();
        (void)query_flag(&target, "follow", &flag, &err);
    }
    http_target_free(&target);
}

static void read_headers(const char *text)
{
    struct http_head head = {.fields = {{"Authorization", text},
                                        {"Prefer", text},
                                        {"X-Request-Id", text},
                                        {"Last-Event-ID", text},
                                        {"Sec-WebSocket-Protocol", text}},
                             .field_count = 5};
    struct http_exchange http = {.head = &head};
    auto_buffer struct buffer subprotocol = {0};
    struct api_server server = {0};
    struct api_request request;
    struct error err;
    int64_t after;

    request_begin(&request, &server, &http);
    request.route = native_dialect.tables[0];
    if (request_wait_ms(&request) < 0)
        abort();
    (void)request_bearer(&request);
    (void)request_take_key(&request, text, &err);
    (void)frames_last_event_id(&request, &after, &err);
    (void)native_token_subprotocol(&head, &subprotocol);
    request_end(&request);
    http_exchange_end(&http);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *text = bytes_to_text(bytes_of(data, size));
    struct uuid id;

    read_target(text);
    read_headers(text);
    if (prefixed_id_parse(bytes_of(data, size), SANDBOX_PREFIX, &id) &&
        strlen(id.text) != UUID_LENGTH)
        abort();
    return 0;
}
