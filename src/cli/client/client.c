#include "cli/client/client.h"

#include <arpa/inet.h>
#include <stdarg.h>
#include <strings.h>

#include "cli/client/local_server.h"
#include "cli/client/replies.h"
#include "cli/terminal/print.h"
#include "cli/terminal/signals.h"
#include "lib/base/uuid.h"
#include "lib/config/home.h"
#include "protocol/api/page.h"
#include "protocol/cli/replies.h"
#include "protocol/reasons.h"

#define REPLY_LIMIT (64 * MIB)
#define CONNECT_TIMEOUT_S 15L
#define CALL_TIMEOUT_S 120L
#define RETRY_LIMIT_MS (120 * 1000)
/* A server that this process did not start gets this long to be restarted by its owner. */
#define RESTART_GRACE_MS 5000
#define LONGEST_PAUSE_MS 500

struct exchange {
    struct client *client;
    const struct request *request;
    struct buffer reply;
    struct error *err;
    bool failed; /* a callback has filled err */
};

static bool url_is_loopback(const char *url)
{
    CURLU *parts = curl_url();
    char *host = NULL;
    struct in_addr address;
    bool loopback = false;

    if (!curl_url_set(parts, CURLUPART_URL, url, 0) &&
        !curl_url_get(parts, CURLUPART_HOST, &host, 0))
        loopback = strcasecmp(host, "localhost") == 0 || text_equal(host, "[::1]") ||
                   (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
    curl_free(host);
    curl_url_cleanup(parts);
    return loopback;
}

static int find_local_server(struct client *client, bool start, struct error *err)
{
    char *url = NULL;
    int result = home_server_url(client->home, &url, err);

    if (result == -ESRCH && start) {
        result = local_server_start(client->home, &url, err);
        client->started = true;
    }
    if (result < 0)
        return result;
    free(client->url);
    client->url = url;
    if (text_starts_with(url, NODE_URL_PREFIX))
        return error_say(err, EINVAL,
                         "this home is a cluster's node, which has no API; set BERTH_URL and "
                         "BERTH_TOKEN to the cluster's");
    /* A server holds the home's lock, so at worst it is still starting. */
    client->reached = true;
    return 0;
}

static int use_named_server(struct client *client, const char *url, struct error *err)
{
    if (strncasecmp(url, "http://", 7) != 0 && strncasecmp(url, "https://", 8) != 0)
        return error_say(err, EINVAL, "BERTH_URL must start with http:// or https://");
    client->url = text_copy(url);
    for (size_t length = strlen(url); client->url[length - 1] == '/'; length--)
        client->url[length - 1] = '\0';
    if (client->token)
        return 0;
    if (!url_is_loopback(url))
        return error_say(err, EINVAL,
                         "BERTH_URL names another host, so set BERTH_TOKEN too; `berth env` "
                         "there prints both");

    auto_fd int home = home_open(err);
    return home < 0 ? error_pass(err) : home_token(home, &client->token, err);
}

int client_open(struct client *client, enum client_mode mode, struct error *err)
{
    const char *url = getenv("BERTH_URL");
    const char *token = getenv("BERTH_TOKEN");

    *client = (struct client){.home = -1, .may_start = mode == START_IF_NEEDED};
    client->curl = curl_easy_init();
    if (!client->curl)
        return error_say(err, EIO, "libcurl did not start");
    if (token && *token) {
        if (strpbrk(token, " \t\r\n"))
            return error_say(err, EINVAL, "BERTH_TOKEN holds a space or a line break");
        client->token = text_copy(token);
    }
    if (url && *url)
        return use_named_server(client, url, err);

    client->home = home_open(err);
    if (client->home < 0 || (!client->token && home_token(client->home, &client->token, err) < 0))
        return error_pass(err);
    return find_local_server(client, client->may_start, err);
}

void client_close(struct client *client)
{
    curl_easy_cleanup(client->curl);
    free(client->url);
    free(client->token);
    close_fd(&client->home);
}

void client_configure(const struct client *client, CURL *curl, const char *path)
{
    auto_free char *url = text_format("%s%s", client->url, path);
    const char *authorities = getenv("SSL_CERT_FILE");

    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPIDLE, 15L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPINTVL, 5L);
    if (authorities && *authorities)
        curl_easy_setopt(curl, CURLOPT_CAINFO, authorities);
    if (client->home >= 0 || url_is_loopback(client->url))
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
}

int client_transport_error(const struct client *client, CURLcode code, struct error *err)
{
    const char *cause = curl_easy_strerror(code);

    if (code == CURLE_URL_MALFORMAT)
        return error_say(err, EINVAL, "BERTH_URL is not a URL such as http://HOST:PORT");
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        return error_say(err, EINVAL,
                         "the certificate of %s is not trusted; set SSL_CERT_FILE to its CA's",
                         client->url);
    if (code != CURLE_COULDNT_CONNECT && code != CURLE_COULDNT_RESOLVE_HOST)
        return error_say(err, ECONNRESET, "the connection to %s failed: %s", client->url, cause);
    return error_say(err, ECONNREFUSED, "no server answers at %s: %s; %s", client->url, cause,
                     client->home < 0 ? "start it, or unset BERTH_URL to use a local one"
                                      : "see server.log in the home");
}

int client_connect(const struct client *client, CURL *curl, curl_socket_t *ret, struct error *err)
{
    client_configure(client, curl, "/");
    curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTPPROXYTUNNEL, 1L);
    CURLcode code = curl_easy_perform(curl);
    if (code == CURLE_OK)
        code = curl_easy_getinfo(curl, CURLINFO_ACTIVESOCKET, ret);
    return code == CURLE_OK ? 0 : client_transport_error(client, code, err);
}

int client_retry(struct client *client, struct retry *retry, struct error *err)
{
    bool away = err->code == ECONNREFUSED || err->code == ECONNRESET;
    struct error lookup;

    if (!(away || err->code == EAGAIN) || !client->reached)
        return error_pass(err);
    /* A sandbox can wait long for room on the host. That time does not count, since giving up might
     * delete it. */
    if (!retry->since || error_is(err, REASON_NOT_READY))
        retry->since = clock_steady_ms();
    int64_t waited = clock_steady_ms() - retry->since;
    if (waited > RETRY_LIMIT_MS)
        return error_wrap(err, "gave up after %d s", RETRY_LIMIT_MS / 1000);

    if (signals_sleep(retry->pause_ms, err) < 0)
        return error_pass(err);
    if (retry->pause_ms < LONGEST_PAUSE_MS) {
        retry->pause_ms = retry->pause_ms * 2 + 20;
        if (retry->pause_ms >= LONGEST_PAUSE_MS)
            print_notice("trying again: %s", away ? "the server is away" : err->text);
    }
    bool start = client->may_start && (client->started || waited > RESTART_GRACE_MS);
    if (away && client->home >= 0 && find_local_server(client, start, &lookup) < 0 &&
        lookup.code != ESRCH) {
        *err = lookup;
        return error_pass(err);
    }
    return 0;
}

static long status_of(CURL *curl)
{
    long status = 0;

    (void)curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_reply(char *piece, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    const struct request *request = exchange->request;
    struct bytes bytes = bytes_of(piece, size * count);
    int result = 0;

    if (request->write_reply && status_of(exchange->client->curl) / 100 == 2)
        result = request->write_reply(request->context, bytes, exchange->err);
    else if (exchange->reply.len + bytes.len > REPLY_LIMIT)
        result = error_say(exchange->err, EFBIG, "the server's answer is too large");
    else
        buffer_append(&exchange->reply, bytes);
    exchange->failed |= result < 0;
    return result < 0 ? 0 : bytes.len;
}

static size_t on_body_wanted(char *into, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    const struct request *request = exchange->request;
    ssize_t length = request->read_body(request->context, into, size * count, exchange->err);

    exchange->failed |= length < 0;
    return length < 0 ? CURL_READFUNC_ABORT : (size_t)length;
}

static int on_progress(void *context, curl_off_t to_receive, curl_off_t received,
                       curl_off_t to_send, curl_off_t sent)
{
    struct exchange *exchange = context;

    exchange->failed |= !exchange->request->ignores_signals && signals_check(exchange->err) < 0;
    return exchange->failed;
}

static struct curl_slist *make_headers(const struct client *client, const struct request *request)
{
    auto_free char *authorization = text_format("Authorization: Bearer %s", client->token);
    auto_free char *key = text_format("Idempotency-Key: %s", uuid_new().text);
    const char *project = client->project ? client->project : getenv("BERTH_PROJECT");
    auto_free char *in_project =
        text_format("X-Berth-Project: %.*s", project ? (int)strcspn(project, "\r\n") : 0,
                    project ? project : "");
    struct curl_slist *headers = curl_slist_append(NULL, authorization);

    if (!text_equal(request->method, "GET")) {
        headers = curl_slist_append(headers, key);
        headers =
            curl_slist_append(headers, request->read_body ? "Content-Type: application/octet-stream"
                                                          : "Content-Type: application/json");
    }
    if (project && *project)
        headers = curl_slist_append(headers, in_project);
    if (request->header)
        headers = curl_slist_append(headers, request->header);
    return curl_slist_append(headers, "Expect:");
}

static void set_body(CURL *curl, struct exchange *exchange)
{
    const struct request *request = exchange->request;
    auto_buffer struct buffer body = {0};

    if (request->read_body) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)(256 * KIB));
        curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_body_wanted);
        curl_easy_setopt(curl, CURLOPT_READDATA, exchange);
        /* libcurl could not rewind the body if a reused connection turned out to be dead. */
        curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, 1L);
    } else if (text_equal(request->method, "POST") || request->body.value) {
        message_encode(request->body, ENCODE_COMPACT, &body);
        curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, buffer_text(&body));
    }
}

static int try_once(struct client *client, const struct request *request,
                    struct curl_slist *headers, struct arena *arena, struct message ret,
                    struct error *err)
{
    struct exchange exchange = {client, request, .err = err};
    bool streams = request->read_body || request->write_reply;
    CURL *curl = client->curl;

    curl_easy_reset(curl);
    client_configure(client, curl, request->path);
    set_body(curl, &exchange);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "berth/" BERTH_VERSION);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT,
                     request->time_limit_s > 0          ? (long)request->time_limit_s
                     : streams || request->time_limit_s ? 0L
                                                        : CALL_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &exchange);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);

    CURLcode code = curl_easy_perform(curl);
    auto_buffer struct buffer reply = exchange.reply;
    long status = status_of(curl);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 1L);

    client->reached |= status != 0;
    struct curl_header *notice;
    if (!client->has_shown_notice &&
        curl_easy_header(curl, "X-Berth-Notice", 0, CURLH_HEADER, -1, &notice) == CURLHE_OK) {
        print_notice("%s", notice->value);
        client->has_shown_notice = true;
    }
    if (exchange.failed)
        return error_pass(err);
    if (status >= 300)
        return reply_to_error((int)status, buffer_bytes(&reply), err);
    if (code != CURLE_OK)
        return client_transport_error(client, code, err);
    if (ret.value && object_or_list_decode(buffer_bytes(&reply), arena, ret, err) < 0)
        return error_wrap(err, "%s is not a berth server", client->url);
    return 0;
}

int client_call(struct client *client, const struct request *request, struct arena *arena,
                struct message ret, struct error *err)
{
    struct curl_slist *headers = make_headers(client, request);
    struct retry retry = {0};
    int result;

    do {
        result = try_once(client, request, headers, arena, ret, err);
    } while (result < 0 && !request->single_try && client_retry(client, &retry, err) == 0);
    curl_slist_free_all(headers);

    if (result < 0 && err->code == EACCES && error_is(err, REASON_UNAUTHORIZED))
        return error_wrap(err, "%s refused the token; check BERTH_TOKEN", client->url);
    return result < 0 ? error_pass(err) : 0;
}

int client_send(struct client *client, const struct request *request, struct error *err)
{
    return client_call(client, request, NULL, NO_MESSAGE, err);
}

int client_await_server(struct client *client, struct error *err)
{
    return client_send(client, &(struct request){"GET", "/v1/server"}, err);
}

int client_get(struct client *client, struct arena *arena, struct message ret, struct error *err,
               const char *format, ...)
{
    auto_free char *path = NULL;
    va_list arguments;

    va_start(arguments, format);
    if (vasprintf(&path, format, arguments) < 0)
        abort();
    va_end(arguments);
    return client_call(client, &(struct request){"GET", path}, arena, ret, err);
}

int client_list(struct client *client, const char *path, const char *query, struct arena *arena,
                struct message ret, struct error *err)
{
    auto_arena struct arena pages = {0};
    auto_buffer struct buffer text = {0};
    struct opaque_list items = {0};
    struct opaque_page page = {0};

    do {
        auto_free char *cursor = page.next_cursor ? url_escaped(page.next_cursor) : NULL;

        if (client_get(client, &pages, opaque_page_target(&page), err, "%s?%slimit=1000%s%s", path,
                       query, cursor ? "&cursor=" : "", cursor ? cursor : "") < 0)
            return error_pass(err);
        FOR_EACH (item, page.data)
            LIST_ADD(&pages, &items, *item);
    } while (page.next_cursor);

    opaque_list_encode(&items, &text);
    if (message_decode(buffer_bytes(&text), arena, ret, err) < 0)
        return error_wrap(err, "%s is not a berth server", client->url);
    return 0;
}

char *url_escaped(const char *text)
{
    char *escaped = curl_easy_escape(NULL, text, 0);
    char *copy = text_copy(escaped ? escaped : "");

    curl_free(escaped);
    return copy;
}

const char *arena_url_escaped(struct arena *arena, const char *text)
{
    auto_free char *escaped = url_escaped(text);

    return arena_text(arena, escaped);
}

char *url_unescaped(const char *text)
{
    char *decoded = curl_easy_unescape(NULL, text, 0, NULL);
    char *copy = text_copy(decoded ? decoded : "");

    curl_free(decoded);
    return copy;
}
