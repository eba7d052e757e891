#include "lib/registry/client.h"

#include <strings.h>

#include "lib/base/base64.h"
#include "lib/registry/manifest.h"
#include "protocol/reasons.h"

#define ATTEMPTS 5
#define FIRST_PAUSE_MS 200
#define STALL_S 60L
#define ACCEPTED_TYPES                                                                             \
    "Accept: application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json," \
    " application/vnd.docker.distribution.manifest.list.v2+json,"                                  \
    " application/vnd.docker.distribution.manifest.v2+json, */*;q=0.1"

struct download {
    struct registry *registry;
    blob_taker take;
    void *context;
    int64_t limit;
    int64_t taken;    /* over all attempts */
    int64_t position; /* in this one; negative before its first byte */
    long status;
    struct error *err;
    bool failed; /* a callback has filled err */
};

void registry_close(struct registry *registry)
{
    curl_easy_cleanup(registry->curl);
    free(registry->authorization);
}

char *challenge_parameter(const char *challenge, const char *name)
{
    for (const char *at = challenge + strcspn(challenge, " "); *(at += strspn(at, " ,"));) {
        const char *key = at;
        size_t length = strcspn(at, "= ,");

        at += length + (at[length] == '=');
        bool is_quoted = *at == '"';
        struct bytes value =
            bytes_of(at + is_quoted, strcspn(at + is_quoted, is_quoted ? "\"" : " ,"));
        at = (const char *)value.ptr + value.len;
        at += *at == '"';
        if (length == strlen(name) && strncasecmp(key, name, length) == 0)
            return bytes_to_text(value);
    }
    return NULL;
}

static size_t on_data(char *data, size_t unit, size_t count, void *context)
{
    struct download *download = context;

    (void)curl_easy_getinfo(download->registry->curl, CURLINFO_RESPONSE_CODE, &download->status);
    /* The body of a refusal says nothing that its status does not. */
    if (download->status / 100 != 2)
        return 0;
    if (download->position < 0)
        download->position = download->status == 206 ? download->taken : 0;

    /* A registry may ignore the range, and start again from the first byte. */
    size_t repeated = download->position < download->taken
                          ? min_size(count, download->taken - download->position)
                          : 0;
    struct bytes piece = bytes_of(data + repeated, count - repeated);
    download->position += (int64_t)count;
    download->taken += (int64_t)piece.len;
    download->failed =
        (download->taken > download->limit
             ? error_refuse(download->err, EFBIG, REASON_BAD_IMAGE,
                            "the registry sent more than the %lld bytes that were due",
                            (long long)download->limit)
             : download->take(download->context, piece, download->err)) < 0;
    return download->failed ? 0 : count;
}

static int on_progress(void *context, curl_off_t due, curl_off_t got, curl_off_t unsent,
                       curl_off_t sent)
{
    struct download *download = context;

    download->failed |= download->registry->pulse(download->registry->context, download->err) < 0;
    return download->failed;
}

/* libcurl does not send the authorization on to another host that a redirect names. */
static CURLcode attempt(struct download *download, const char *url, const char *authorization,
                        const char *form)
{
    struct registry *registry = download->registry;
    CURL *curl = registry->curl = registry->curl ? registry->curl : curl_easy_init();
    auto_free char *field = text_format("Authorization: %s", authorization ? authorization : "");
    auto_free char *range = text_format("%lld-", (long long)download->taken);
    struct curl_slist *fields = curl_slist_append(curl_slist_append(NULL, ACCEPTED_TYPES), field);

    curl_easy_reset(curl);
    struct curl_slist *pins = route_apply(registry->route, curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, registry->uses_http ? "http,https" : "https");
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, form ? 0L : 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, fields);
    curl_easy_setopt(curl, CURLOPT_RANGE, download->taken ? range : NULL);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "berth/" BERTH_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, STALL_S / 2);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_S);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)(256 * KIB));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, download);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, download);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    if (form)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, form);

    download->position = -1;
    CURLcode code = curl_easy_perform(curl);
    (void)curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &download->status);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 1L);
    curl_slist_free_all(fields);
    curl_slist_free_all(pins);
    return code;
}

static int append_piece(void *buffer, struct bytes piece, struct error *err)
{
    buffer_append(buffer, piece);
    return 0;
}

static int refuse_access(const struct registry *registry, struct error *err)
{
    return error_refuse(err, EACCES, REASON_REGISTRY_UNAUTHORIZED,
                        "%s: %s does not exist, or needs %s; see docker login",
                        registry->reference.host, registry->reference.repository,
                        registry->credential ? "other credentials" : "credentials");
}

/* NULL if there is no password. */
static char *basic_authorization(const struct registry_credential *credential)
{
    if (!credential || !credential->password)
        return NULL;

    auto_free char *pair = text_format("%s:%s", credential->username ? credential->username : "",
                                       credential->password);
    auto_buffer struct buffer encoded = {0};
    base64_encode(bytes_of_text(pair), &encoded);
    return text_format("Basic %s", buffer_text(&encoded));
}

static void add_parameter(struct buffer *query, const char *name, const char *value)
{
    char *escaped = value ? curl_easy_escape(NULL, value, 0) : NULL;

    if (escaped)
        buffer_printf(query, "%s%s=%s", query->len ? "&" : "", name, escaped);
    curl_free(escaped);
}

/* If the token service has a passing fault, this succeeds and leaves the authorization as it was,
 * so that the caller tries again. */
static int fetch_token(struct registry *registry, const char *challenge, struct error *err)
{
    auto_free char *realm = challenge_parameter(challenge, "realm");
    auto_free char *service = challenge_parameter(challenge, "service");
    auto_free char *scope = text_format("repository:%s:pull", registry->reference.repository);
    auto_free char *basic = basic_authorization(registry->credential);
    const char *identity = registry->credential ? registry->credential->identity_token : NULL;
    auto_buffer struct buffer query = {0}, text = {0};
    auto_arena struct arena arena = {0};
    struct registry_token answer = {0};
    struct download download = {registry, append_piece, &text, MIB, .err = err};

    if (!realm)
        return refuse_access(registry, err);
    add_parameter(&query, "service", service);
    add_parameter(&query, "scope", scope);
    if (identity) {
        add_parameter(&query, "grant_type", "refresh_token");
        add_parameter(&query, "client_id", "berth");
        add_parameter(&query, "refresh_token", identity);
    }
    auto_free char *url =
        text_format("%s%c%s", realm, strchr(realm, '?') ? '&' : '?', buffer_text(&query));
    (void)attempt(&download, identity ? realm : url, identity ? NULL : basic,
                  identity ? buffer_text(&query) : NULL);
    if (download.failed)
        return error_pass(err);
    if (download.status / 100 == 4 && download.status != 429)
        return refuse_access(registry, err);
    if (registry_token_decode(buffer_bytes(&text), &arena, &answer, err) < 0)
        return 0;

    const char *token = answer.token ? answer.token : answer.access_token;
    if (!token || !*token || strpbrk(token, "\r\n"))
        return refuse_access(registry, err);
    free(registry->authorization);
    registry->authorization = text_format("Bearer %s", token);
    return 0;
}

static int authenticate(struct registry *registry, struct error *err)
{
    struct curl_header *header = NULL;

    /* Only the first response's challenge counts: a host that a redirect led to must not decide
     * where the credentials go. */
    if (curl_easy_header(registry->curl, "WWW-Authenticate", 0, CURLH_HEADER, 0, &header) !=
        CURLHE_OK)
        return refuse_access(registry, err);

    auto_free char *challenge = text_copy(header->value);
    if (strncasecmp(challenge, "Bearer", strlen("Bearer")) == 0)
        return fetch_token(registry, challenge, err);
    if (registry->authorization ||
        !(registry->authorization = basic_authorization(registry->credential)))
        return refuse_access(registry, err);
    return 0;
}

static bool may_fall_back(const struct registry *registry, CURLcode code)
{
    const char *host = registry->reference.host;
    auto_free char *name = bytes_to_text(bytes_of(host, strcspn(host, ":")));
    bool is_loopback = text_equal(name, "localhost") || text_starts_with(host, "[::1]") ||
                       (text_starts_with(name, "127.") && !name[strspn(name, "0123456789.")]);

    return !registry->uses_http && (registry->allows_http || is_loopback) &&
           (code == CURLE_SSL_CONNECT_ERROR || code == CURLE_COULDNT_CONNECT);
}

static int give_up(const struct download *download, CURLcode code, struct error *err)
{
    const struct reference *reference = &download->registry->reference;
    auto_free char *name = reference_format(reference);

    if (download->status == 401 || download->status == 403 ||
        (download->status == 429 && !download->registry->credential))
        return refuse_access(download->registry, err);
    if (download->status == 404)
        return error_refuse(err, ENOENT, REASON_IMAGE_NOT_FOUND,
                            "the registry has no %s, or not all of it", name);
    if (download->status >= 300)
        return error_refuse(err, EIO, REASON_REGISTRY_FAILED,
                            "%s answered with status %ld; try again later", reference->host,
                            download->status);
    return error_refuse(err, EIO, REASON_REGISTRY_FAILED, "the download from %s failed: %s%s",
                        reference->host,
                        code == CURLE_OK ? "it was cut short" : curl_easy_strerror(code),
                        code == CURLE_SSL_CONNECT_ERROR ? "; for plain HTTP give --insecure"
                        : code == CURLE_PEER_FAILED_VERIFICATION ? "; see the setting upstream-ca"
                                                                 : "");
}

/* size is negative if it is not known. */
static int fetch(struct download *download, const char *kind, const char *name, int64_t size)
{
    struct registry *registry = download->registry;
    const char *host = registry->reference.host;

    for (int failures = 0, challenges = 0;;) {
        auto_free char *url =
            text_format("http%s://%s%s/v2/%s/%s/%s", registry->uses_http ? "" : "s",
                        text_equal(host, DOCKER_HUB) ? "registry-1." : "", host,
                        registry->reference.repository, kind, name);
        int64_t before = download->taken;
        CURLcode code = attempt(download, url, registry->authorization, NULL);
        long status = download->status;

        if (download->failed)
            return error_pass(download->err);
        if (status / 100 == 2 && (size < 0 ? code == CURLE_OK : download->taken == size))
            return 0;
        if (may_fall_back(registry, code)) {
            registry->uses_http = true;
            continue;
        }
        if (status == 401 && challenges++ < ATTEMPTS) {
            if (authenticate(registry, download->err) < 0)
                return error_pass(download->err);
            continue;
        }
        /* A long download may be cut often, so an attempt that made progress is no failure. */
        failures = download->taken - before > 16 * MIB ? 0 : failures + 1;
        if (failures == ATTEMPTS || (status / 100 == 4 && status != 429 && status != 408) ||
            code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CONNECT_ERROR)
            return give_up(download, code, download->err);
        clock_sleep_ms(FIRST_PAUSE_MS << failures);
    }
}

int registry_read_document(void *context, const char *digest, bool is_manifest, struct buffer *into,
                           struct error *err)
{
    struct registry *registry = context;
    auto_free char *name =
        *digest ? text_format("sha256:%s", digest) : text_copy(registry->reference.tag);

    return fetch(&(struct download){registry, append_piece, into, DOCUMENT_LIMIT, .err = err},
                 is_manifest ? "manifests" : "blobs", name, -1);
}

int registry_read_blob(struct registry *registry, const char *digest, int64_t size, blob_taker take,
                       void *context, struct error *err)
{
    auto_free char *name = text_format("sha256:%s", digest);

    return fetch(&(struct download){registry, take, context, size, .err = err}, "blobs", name,
                 size);
}
