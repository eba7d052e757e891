#include "lib/sigv4/sigv4.h"

#include "lib/http/parser.h"

#include <ctype.h>
#include <openssl/hmac.h>
#include <stdio.h>
#include <strings.h>

#define ALGORITHM "AWS4-HMAC-SHA256"
#define PAYLOAD_HEADER "x-amz-content-sha256"
#define TOKEN_HEADER "x-amz-security-token"
#define HASH_BYTES 32
#define HEX_SIZE (2 * HASH_BYTES + 1)

struct words {
    char **items;
    size_t count;
};

#define auto_words __attribute__((cleanup(words_free)))

static void words_free(struct words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
}

static void words_add(struct words *words, const char *word)
{
    words->items = alloc_resize(words->items, words->count + 1, sizeof(char *));
    words->items[words->count++] = text_copy(word);
}

static int compare_words(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void words_sort(struct words *words)
{
    if (words->count)
        qsort(words->items, words->count, sizeof(char *), compare_words);
}

bool sigv4_needs_body(const struct http_message *request)
{
    return !http_message_get(request, PAYLOAD_HEADER);
}

static void hash_to_hex(struct bytes content, char ret[HEX_SIZE])
{
    uint8_t hash[HASH_BYTES];

    if (!EVP_Digest(content.ptr, content.len, hash, NULL, EVP_sha256(), NULL))
        abort();
    bytes_to_hex(bytes_of(hash, sizeof(hash)), ret);
}

static void authenticate(struct bytes key, const char *text, uint8_t ret[HASH_BYTES])
{
    uint8_t code[HASH_BYTES];

    if (!HMAC(EVP_sha256(), key.ptr, (int)key.len, (const uint8_t *)text, strlen(text), code, NULL))
        abort();
    memcpy(ret, code, sizeof(code));
}

/* The value of NAME= in the Authorization header, or NULL. The caller frees it. */
static char *parameter(const char *authorization, const char *name)
{
    const char *found = strstr(authorization, name);

    return found
               ? bytes_to_text(bytes_of(found + strlen(name), strcspn(found + strlen(name), ", ")))
               : NULL;
}

static void recode(const char *text, struct buffer *into)
{
    for (; *text; text++) {
        bool is_escape =
            *text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2]);
        uint8_t byte = is_escape      ? strtol((char[]){text[1], text[2], 0}, NULL, 16)
                       : *text == '+' ? ' '
                                      : *text;

        percent_encode(bytes_of(&byte, 1), "", into);
        text += is_escape ? 2 : 0;
    }
}

static void append_query(const char *query, struct buffer *into)
{
    auto_free char *copy = text_copy(query);
    auto_words struct words pairs = {0};

    /* A space sorts before all that an encoded name can hold, so names are compared first. */
    for (char *rest = copy, *value; *query && (value = strsep(&rest, "&"));) {
        auto_buffer struct buffer pair = {0};
        recode(strsep(&value, "="), &pair);
        buffer_printf(&pair, " ");
        recode(value ? value : "", &pair);
        words_add(&pairs, buffer_text(&pair));
    }
    words_sort(&pairs);
    for (size_t i = 0; i < pairs.count; i++) {
        int name_length = (int)strcspn(pairs.items[i], " ");
        buffer_printf(into, "%s%.*s=%s", i ? "&" : "", name_length, pairs.items[i],
                      pairs.items[i] + name_length + 1);
    }
}

static void append_header(const struct http_message *request, const char *name, struct buffer *into)
{
    const char *separator = "";

    buffer_printf(into, "%s:", name);
    if (text_equal(name, "host") && !http_message_get(request, name) && request->authority)
        buffer_printf(into, "%s", request->authority);
    for (size_t i = 0; i < request->count; i++) {
        if (strcasecmp(request->fields[i].name, name) != 0)
            continue;
        buffer_printf(into, "%s", separator);
        separator = ",";
        for (const char *at = request->fields[i].value; *at; at++) {
            if (*at != ' ' || at[1] != ' ')
                buffer_append(into, bytes_of(at, 1));
        }
    }
    buffer_printf(into, "\n");
}

/* Appends the canonical request, and to signed_headers the list that it ends with. */
static void canonicalize(const struct http_message *request, const char *scope,
                         const struct words *headers, const char *payload, struct buffer *into,
                         struct buffer *signed_headers)
{
    struct bytes path = bytes_of(request->target, strcspn(request->target, "?"));

    buffer_printf(into, "%s\n", request->method);
    /* Every service but S3 wants the path encoded once more. */
    if (strstr(scope, "/s3"))
        buffer_append(into, path);
    else
        percent_encode(path, "/", into);
    buffer_printf(into, "\n");
    append_query(request->target[path.len] ? request->target + path.len + 1 : "", into);
    buffer_printf(into, "\n");
    for (size_t i = 0; i < headers->count; i++) {
        append_header(request, headers->items[i], into);
        buffer_printf(signed_headers, "%s%s", i ? ";" : "", headers->items[i]);
    }
    buffer_printf(into, "\n%s\n%s", buffer_text(signed_headers), payload);
}

static void sign(const char *key, const char *scope, const char *date, struct bytes canonical,
                 char ret[HEX_SIZE])
{
    auto_free char *seed = text_format("AWS4%s", key);
    auto_free char *steps = text_copy(scope);
    struct bytes current = bytes_of_text(seed);
    uint8_t derived[HASH_BYTES];

    for (char *rest = steps, *step; (step = strsep(&rest, "/"));) {
        authenticate(current, step, derived);
        current = bytes_of(derived, sizeof(derived));
    }
    hash_to_hex(canonical, ret);
    auto_free char *text = text_format(ALGORITHM "\n%s\n%s\n%s", date, scope, ret);
    authenticate(current, text, derived);
    bytes_to_hex(bytes_of(derived, sizeof(derived)), ret);
}

static bool is_scope(const char *text)
{
    static const char ending[] = "/aws4_request";
    size_t slashes = 0;

    for (const char *at = text; *at; at++)
        slashes += *at == '/';
    return slashes == 3 && text_equal(strrchr(text, '/'), ending);
}

int sigv4_sign(struct http_message *request, const struct secret *pair, struct bytes body,
               struct error *err)
{
    const char *authorization = http_message_get(request, "authorization");
    auto_free char *credential = parameter(authorization, "Credential=");
    auto_free char *names = parameter(authorization, "SignedHeaders=");
    const char *scope = credential && strchr(credential, '/') ? strchr(credential, '/') + 1 : "";
    auto_buffer struct buffer canonical = {0};
    auto_buffer struct buffer signed_headers = {0};
    auto_words struct words headers = {0};
    char hex[HEX_SIZE];

    if (pair->aws_session_token) {
        http_message_set(request, TOKEN_HEADER, pair->aws_session_token);
        words_add(&headers, TOKEN_HEADER);
    }
    const char *date = http_message_get(request, "x-amz-date"),
               *payload = http_message_get(request, PAYLOAD_HEADER);
    if (!text_starts_with(authorization, ALGORITHM " ") || !is_scope(scope) || !names || !date)
        return error_say(err, EINVAL,
                         "the key pair %s signs only " ALGORITHM
                         " with X-Amz-Date, in the Authorization header",
                         pair->name);
    if (payload && text_starts_with(payload, "STREAMING-AWS4"))
        return error_say(err, EINVAL,
                         "a body whose chunks are each signed cannot be signed afresh; turn off "
                         "the client's chunked signing");

    /* A signature that leaves the host out would be good at any other. */
    words_add(&headers, "host");
    for (char *rest = names, *name; (name = strsep(&rest, ";"));) {
        if (!text_equal(name, "host") &&
            !(pair->aws_session_token && text_equal(name, TOKEN_HEADER)))
            words_add(&headers, name);
    }
    words_sort(&headers);
    for (size_t i = 1; i < headers.count; i++) {
        if (strcasecmp(headers.items[i - 1], headers.items[i]) == 0 ||
            headers.count > HTTP_FIELD_LIMIT)
            return error_say(err, EINVAL, "its signature names a header twice, or too many");
    }
    hash_to_hex(body, hex);
    canonicalize(request, scope, &headers, payload ? payload : hex, &canonical, &signed_headers);
    sign(pair->value, scope, date, buffer_bytes(&canonical), hex);

    auto_free char *fresh =
        text_format(ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s", pair->aws_key_id,
                    scope, buffer_text(&signed_headers), hex);
    http_message_set(request, "authorization", fresh);
    return 0;
}
