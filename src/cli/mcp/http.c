#include <openssl/crypto.h>

#include "cli/mcp/server.h"
#include "cli/mcp/transports.h"
#include "cli/terminal/signals.h"
#include "lib/http/server.h"

#define HEAD_TIMEOUT_MS (60 * 1000)
#define GRACE_MS 3000

struct endpoint {
    struct mcp_session *session;
    char *authorization;
};

static void send_reply(struct http_exchange *exchange, int status, json_t *taken)
{
    auto_json json_t *reply = taken;
    auto_buffer struct buffer text = {0};

    if (reply)
        json_append_to(&text, reply);
    http_reply(exchange, reply ? status : 202, reply ? "application/json" : NULL,
               buffer_bytes(&text));
}

static void refuse(void *context, struct http_exchange *exchange, int status, const char *why)
{
    send_reply(exchange, status, mcp_failure(NULL, RPC_INVALID_REQUEST, why));
}

/* The token also keeps out a web page that has rebound its name to loopback. */
static void handle(void *context, struct http_exchange *exchange)
{
    const struct endpoint *endpoint = context;
    const char *given = http_field(exchange->head, "Authorization");
    const char *version = http_field(exchange->head, "MCP-Protocol-Version");
    auto_buffer struct buffer body = {0};
    struct error err;

    if (!given || strlen(given) != strlen(endpoint->authorization) ||
        CRYPTO_memcmp(given, endpoint->authorization, strlen(given))) {
        refuse(NULL, exchange, 401, "send BERTH_MCP_TOKEN as a Bearer token");
    } else if (!text_equal(buffer_text(&exchange->target.path), "/mcp")) {
        refuse(NULL, exchange, 404, "the endpoint is /mcp");
    } else if (!text_equal(exchange->head->method, "POST")) {
        http_add_field(exchange, "Allow", "POST");
        refuse(NULL, exchange, 405, "the server sends nothing unasked; use POST");
    } else if (version && !mcp_speaks(version)) {
        refuse(NULL, exchange, 400, "that protocol version is unknown here; begin with initialize");
    } else if (http_read_whole_body(exchange, MCP_MESSAGE_LIMIT, &body, &err) < 0) {
        refuse(NULL, exchange, err.code == EFBIG ? 413 : 400, err.text);
    } else {
        json_t *reply = mcp_answer(endpoint->session, buffer_bytes(&body));
        send_reply(exchange, json_is_null(json_object_get(reply, "id")) ? 400 : 200, reply);
    }
}

int mcp_serve_http(struct mcp_session *session, int listener, const char *token, struct error *err)
{
    /* A handler may outlast the grace. */
    static struct endpoint endpoint;
    static const struct http_service service = {&endpoint, handle, refuse, MCP_CALLS_AT_ONCE,
                                                HEAD_TIMEOUT_MS};

    endpoint = (struct endpoint){session, text_format("Bearer %s", token)};
    if (http_serve(&service, listener, signals_fd(), GRACE_MS, err) < 0 && err->code != EBUSY)
        return error_pass(err);
    return 0;
}
