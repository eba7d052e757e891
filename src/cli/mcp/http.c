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

static void send_reply(struct http_exchange *exchange, int status, const struct mcp_reply *reply)
{
    auto_buffer struct buffer text = {0};

    mcp_reply_encode(reply, &text);
    http_reply(exchange, status, "application/json", buffer_bytes(&text));
}

static void refuse(void *context, struct http_exchange *exchange, int status, const char *why)
{
    auto_arena struct arena arena = {0};

    send_reply(exchange, status,
               mcp_failure((struct opaque){0}, JSON_RPC_INVALID_REQUEST, why, &arena));
}

static void answer(struct mcp_session *session, struct http_exchange *exchange, struct bytes body)
{
    auto_arena struct arena arena = {0};
    const struct mcp_reply *reply = mcp_answer(session, body, &arena);

    if (reply)
        send_reply(exchange, mcp_reply_has_id(reply) ? 200 : 400, reply);
    else
        http_reply(exchange, 202, NULL, (struct bytes){0});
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
        answer(endpoint->session, exchange, buffer_bytes(&body));
    }
}

int mcp_serve_http(struct mcp_session *session, int listener, const char *token, struct error *err)
{
    /* These are static, because a handler may still run after GRACE_MS. */
    static struct endpoint endpoint;
    static const struct http_service service = {&endpoint, handle, refuse, MCP_CALLS_AT_ONCE,
                                                HEAD_TIMEOUT_MS};

    endpoint = (struct endpoint){session, text_format("Bearer %s", token)};
    if (http_serve(&service, listener, signals_fd(), GRACE_MS, err) < 0 && err->code != EBUSY)
        return error_pass(err);
    return 0;
}
