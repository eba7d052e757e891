#include "node/bucket/request.h"

#include <time.h>

#include "lib/base/thread.h"
#include "lib/config/bucket_url.h"
#include "lib/image/catalog.h"
#include "lib/registry/route.h"
#include "lib/sigv4/sigv4.h"
#include "node/bucket/answer.h"
#include "node/bucket/credentials.h"
#include "protocol/reasons.h"

#define ATTEMPTS 6
#define FIRST_PAUSE_MS 150
/* No attempt starts later than this after the first. */
#define PATIENCE_MS 30000
#define CONNECT_TIMEOUT_MS 5000L
#define REQUEST_TIMEOUT_MS 600000L
#define HURRIED_TIMEOUT_MS 2000L
#define STALL_S 20L
#define KEEPALIVE_S 10L
#define CANCEL_CHECK_MS 50
#define XML_LIMIT (8 * MIB)
#define AUTHORITIES_LIMIT (4 * MIB)
#define IDLE_HANDLES 8
#define QUOTED_CODE 64

struct bucket {
    const struct bucket_url *url;
    const char *region;
    uint8_t cluster_key[CIPHER_KEY_SIZE];
    struct credentials credentials;
    struct buffer authorities;

    pthread_mutex_t lock;
    CURL *idle[IDLE_HANDLES]; /* each keeps its connection */
    int idle_count;
};

int bucket_open(const struct config *config, const uint8_t cluster_key[CIPHER_KEY_SIZE],
                struct bucket **ret, struct error *err)
{
    auto_bucket struct bucket *bucket = alloc_zeroed(sizeof(*bucket));

    *bucket = (struct bucket){config->bucket_url, config->bucket_region,
                              .lock = PTHREAD_MUTEX_INITIALIZER};
    memcpy(bucket->cluster_key, cluster_key, CIPHER_KEY_SIZE);
    int result = credentials_open(&bucket->credentials, config->bucket_credentials, err);
    bucket_forget_environment();
    if (result < 0 || (config->network.upstream_ca &&
                       file_read(AT_FDCWD, config->network.upstream_ca, AUTHORITIES_LIMIT,
                                 &bucket->authorities, err) < 0))
        return error_pass(err);
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return error_say(err, EIO, "libcurl does not start");
    *ret = take_pointer(bucket);
    return 0;
}

void bucket_close(struct bucket **held)
{
    auto_free struct bucket *bucket = take_pointer(*held);

    if (!bucket)
        return;
    while (bucket->idle_count)
        curl_easy_cleanup(bucket->idle[--bucket->idle_count]);
    credentials_free(&bucket->credentials.pair);
    explicit_bzero(bucket->cluster_key, sizeof(bucket->cluster_key));
    buffer_free(&bucket->authorities);
}

struct cipher bucket_cipher(const struct bucket *bucket, const char *key)
{
    return (struct cipher){bucket->cluster_key, key};
}

const char *bucket_prefix(const struct bucket *bucket)
{
    return bucket->url->prefix;
}

int bucket_refuse_unavailable(const struct bucket *bucket, const char *why, struct error *err)
{
    return error_refuse(err, EAGAIN, REASON_BUCKET_UNAVAILABLE,
                        "the bucket %s at %s is unavailable: %s", bucket->url->name,
                        bucket->url->authority, why);
}

int bucket_refuse_damaged(const char *key, const char *how, struct error *err)
{
    return error_refuse(err, EBADMSG, REASON_BUCKET_DAMAGED,
                        "the bucket's object %s is damaged: %s", key, how);
}

int bucket_session_check(const struct bucket_session *session, struct error *err)
{
    if (session->is_canceled && session->is_canceled(session->context))
        return error_refuse(err, ECANCELED, REASON_CANCELED, "the transfer was canceled");
    return 0;
}

void query_add(struct buffer *query, const char *name, const char *value)
{
    buffer_printf(query, "%s%s=", query->len ? "&" : "", name);
    percent_encode(bytes_of_text(value), "", query);
}

static CURL *take_handle(struct bucket *bucket)
{
    scoped_lock(&bucket->lock);
    CURL *curl = bucket->idle_count ? bucket->idle[--bucket->idle_count] : curl_easy_init();

    if (!curl)
        abort();
    return curl;
}

static void return_handle(struct bucket *bucket, CURL *curl)
{
    curl_easy_reset(curl);
    scoped_lock(&bucket->lock);
    if (bucket->idle_count < IDLE_HANDLES)
        bucket->idle[bucket->idle_count++] = curl;
    else
        curl_easy_cleanup(curl);
}

static char *target_of(const struct bucket *bucket, const struct request *request)
{
    auto_buffer struct buffer target = {0};

    buffer_printf(&target, "/%s", bucket->url->name);
    if (request->key) {
        buffer_printf(&target, "/%s", bucket_prefix(bucket));
        percent_encode(bytes_of_text(request->key), "/", &target);
    }
    if (request->query)
        buffer_printf(&target, "?%s", request->query);
    return text_copy(buffer_text(&target));
}

static int sign(struct bucket *bucket, const struct request *request, const char *target,
                struct curl_slist **ret, struct error *err)
{
    struct http_message message = {.method = text_copy(request->method),
                                   .target = text_copy(target)};
    char date[TIMESTAMP_SIZE], digest[DIGEST_SIZE];
    time_t now = time(NULL);
    struct tm parts;

    (void)strftime(date, sizeof(date), "%Y%m%dT%H%M%SZ", gmtime_r(&now, &parts));
    digest_of(request->body, digest);
    auto_free char *outline =
        text_format("AWS4-HMAC-SHA256 Credential=-/%.8s/%s/s3/aws4_request, "
                    "SignedHeaders=content-type;x-amz-content-sha256;x-amz-date",
                    date, bucket->region);
    http_message_set(&message, "host", bucket->url->authority);
    http_message_set(&message, "x-amz-date", date);
    http_message_set(&message, "x-amz-content-sha256", digest);
    http_message_set(&message, "content-type", "application/octet-stream");
    http_message_set(&message, "authorization", outline);

    scoped_lock(&bucket->credentials.lock);
    int result = sigv4_sign(&message, &bucket->credentials.pair, bytes_of("", 0), err);
    for (size_t i = 0; result >= 0 && i < message.count; i++) {
        auto_free char *line =
            text_format("%s: %s", message.fields[i].name, message.fields[i].value);
        *ret = curl_slist_append(*ret, line);
    }
    http_message_free(&message);
    return result;
}

struct attempt {
    const struct bucket_session *session;
    struct request *request;
    CURL *curl;
    long status;
};

static size_t on_content(char *data, size_t size, size_t count, void *context)
{
    struct attempt *attempt = context;
    struct request *request = attempt->request;

    curl_easy_getinfo(attempt->curl, CURLINFO_RESPONSE_CODE, &attempt->status);
    if (request->content.len + count >
        (request->limit && attempt->status / 100 == 2 ? request->limit : XML_LIMIT))
        return 0;
    buffer_append(&request->content, bytes_of(data, count));
    return count;
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent)
{
    return bucket_session_check(((struct attempt *)context)->session, &(struct error){0}) < 0;
}

static int on_socket(void *context, curl_socket_t fd, curlsocktype purpose)
{
    return fcntl(fd, F_SETFD, FD_CLOEXEC) < 0 ? CURL_SOCKOPT_ERROR : CURL_SOCKOPT_OK;
}

static void set_options(struct attempt *attempt, const char *url, struct curl_slist *headers)
{
    const struct request *request = attempt->request;
    const struct buffer *authorities = &attempt->session->bucket->authorities;
    CURL *curl = attempt->curl;

    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    if (request->method[0] == 'P') {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.len);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS,
                         request->body.len ? (const char *)request->body.ptr : "");
    }
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS,
                     attempt->session->is_hurried ? HURRIED_TIMEOUT_MS : REQUEST_TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, request->is_slow ? 0L : STALL_S);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPIDLE, KEEPALIVE_S);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPINTVL, KEEPALIVE_S);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_content);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, attempt);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, attempt);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, on_socket);
    if (authorities->len) {
        curl_easy_setopt(curl, CURLOPT_SSL_CTX_FUNCTION, route_trust_more);
        curl_easy_setopt(curl, CURLOPT_SSL_CTX_DATA, authorities->ptr);
    }
}

static const char *header_of(CURL *curl, const char *name)
{
    struct curl_header *header;

    return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                   : "";
}

/* Turns the reply into a result. The server's own message is left out of an error, since it can
 * quote the request. */
static int judge(const struct attempt *attempt, bool *ret_may_retry, struct error *err)
{
    struct request *request = attempt->request;
    long status = attempt->status;

    if (status / 100 == 2 && !request->root)
        return 0;
    (void)answer_parse(buffer_bytes(&request->content), &request->arena, &request->answer);
    if (status / 100 == 2 && text_equal(request->answer.root, request->root))
        return 0;

    const char *code = request->answer.code;
    if (status == 404 && (text_equal(code, "NoSuchKey") || text_equal(code, "NoSuchUpload")))
        return error_say(err, ENOENT, "the bucket has no %s", request->key ? request->key : "key");
    if (status == 412 && request->key)
        return error_say(err, EEXIST, "the bucket has %s already", request->key);
    if (status == 416 && request->key)
        return bucket_refuse_damaged(request->key, "it is too short", err);

    char quoted[QUOTED_CODE + 1];
    text_set(quoted, sizeof(quoted), code);
    quoted[strspn(quoted, BUCKET_WORD_CHARACTERS)] = '\0';

    auto_free char *why = text_format(
        "it answered %s with %ld %s%s", request->method, status, quoted,
        status == 403
            ? "; check its credentials and their permissions, bucket-region and this host's clock"
            : "");
    /* A long request can fail after its 200. */
    *ret_may_retry = status / 100 == 2 || status >= 500 || status == 408 || status == 409 ||
                     status == 429 || text_equal(code, "RequestTimeout");
    return bucket_refuse_unavailable(attempt->session->bucket, why, err);
}

static int send_once(const struct bucket_session *session, struct request *request,
                     bool *ret_may_retry, struct error *err)
{
    struct bucket *bucket = session->bucket;
    auto_free char *target = target_of(bucket, request);
    auto_free char *url =
        text_format("%s://%s%s", bucket->url->scheme, bucket->url->authority, target);
    struct curl_slist *headers = NULL;

    if (bucket_session_check(session, err) < 0 || sign(bucket, request, target, &headers, err) < 0)
        return error_pass(err);
    headers = curl_slist_append(headers, "Expect:");
    if (request->header)
        headers = curl_slist_append(headers, request->header);
    request->content.len = 0;
    arena_free(&request->arena);

    struct attempt attempt = {session, request, take_handle(bucket)};
    set_options(&attempt, url, headers);
    CURLcode outcome = curl_easy_perform(attempt.curl);
    curl_easy_getinfo(attempt.curl, CURLINFO_RESPONSE_CODE, &attempt.status);
    text_set(request->etag, sizeof(request->etag), header_of(attempt.curl, "ETag"));
    time_t date = curl_getdate(header_of(attempt.curl, "Date"), NULL);
    request->date_ms = date > 0 ? (int64_t)date * 1000 : clock_wall_ms();
    return_handle(bucket, attempt.curl);
    curl_slist_free_all(headers);

    if (outcome == CURLE_OK)
        return judge(&attempt, ret_may_retry, err);
    if (bucket_session_check(session, err) < 0)
        return error_pass(err);
    if (outcome == CURLE_WRITE_ERROR && request->limit && attempt.status / 100 == 2)
        return bucket_refuse_damaged(request->key, "it is too long", err);
    *ret_may_retry = outcome != CURLE_PEER_FAILED_VERIFICATION;
    return bucket_refuse_unavailable(bucket, curl_easy_strerror(outcome), err);
}

/* Waits for a random time between half of longest_ms and all of it, so that nodes do not retry in
 * step. */
static void back_off(const struct bucket_session *session, int longest_ms)
{
    uint16_t chance;

    random_fill(&chance, sizeof(chance));
    int64_t until = deadline_after(longest_ms - chance % (longest_ms / 2));
    while (deadline_left(until) && bucket_session_check(session, &(struct error){0}) == 0)
        clock_sleep_ms(CANCEL_CHECK_MS);
}

int request_send(const struct bucket_session *session, struct request *request, struct error *err)
{
    struct credentials *credentials = &session->bucket->credentials;
    int64_t deadline = deadline_after(request->is_slow ? REQUEST_TIMEOUT_MS : PATIENCE_MS);

    for (int attempt = 1;; attempt++) {
        uint64_t version = credentials_refresh(credentials);
        bool may_retry = false;

        if (send_once(session, request, &may_retry, err) >= 0)
            return 0;
        /* The credentials may have been rotated while the request was on its way. */
        may_retry |= err->code == EAGAIN && credentials_refresh(credentials) != version;
        if (!may_retry || session->is_hurried || attempt == ATTEMPTS || !deadline_left(deadline))
            return error_pass(err);
        back_off(session, FIRST_PAUSE_MS << (attempt - 1));
    }
}

void request_free(struct request *request)
{
    buffer_free(&request->content);
    arena_free(&request->arena);
}
