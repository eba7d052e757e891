/* Framing that two parsers could read differently is refused, since a request could hide in it. */
#include "gateway/http_watch.h"

#include <ctype.h>

#define BLANKS " \t"

static int refuse(struct error *err, const char *what)
{
    return error_say(err, EBADMSG, "its HTTP request has %s", what);
}

static bool is_token(uint8_t letter)
{
    return letter && letter < 128 && (isalnum(letter) || strchr("!#$%&'*+-.^_`|~", letter));
}

static int check_authority(const char *text, size_t length, struct host_check check,
                           struct error *err)
{
    size_t end = length;

    while (end && isdigit((unsigned char)text[end - 1]))
        end--;
    if (end && text[end - 1] == ':')
        length = end - 1;
    return length ? check.run(check.context, bytes_of(text, length), err) : 0;
}

/* Servers prefer a host in the request line to the Host header. */
static int check_target(const char *target, struct host_check check, struct error *err)
{
    size_t scheme = strcspn(target, ":/" BLANKS);

    if (*target == '/' || *target == '*')
        return 0;
    if (text_starts_with(target + scheme, "://"))
        target += scheme + 3;
    return check_authority(target, strcspn(target, "/?" BLANKS), check, err);
}

/* "HTTP/1.1" as the last word of a line, or NULL. */
static const char *find_version(const char *line)
{
    const char *word = line + strlen(line);

    while (word > line && !isspace((unsigned char)word[-1]))
        word--;
    return word > line && strncasecmp(word, "HTTP/", 5) == 0 ? word : NULL;
}

static int take_request_line(struct http_watch *watch, const char *line, struct host_check check,
                             struct error *err)
{
    const char *version = find_version(line);
    const char *target = line + strcspn(line, BLANKS);

    if (!version || text_equal(line, "PRI * HTTP/2.0")) {
        if (watch->place != HTTP_PERHAPS)
            return refuse(err, "a malformed request line");
        watch->unwatched = UNWATCHED_FOREVER;
        return 0;
    }
    memset(&watch->request, 0, sizeof(watch->request));
    watch->request.is_version_1_1 = text_equal(version, "HTTP/1.1");
    watch->request.may_switch = text_starts_with(line, "CONNECT ");
    watch->place = HTTP_HEADERS;
    return check_target(target + strspn(target, BLANKS), check, err);
}

static int take_header(struct http_watch *watch, char *line, struct host_check check,
                       struct error *err)
{
    char *value = line;
    int64_t length;

    while (is_token(*value))
        value++;
    if (value == line || *value != ':')
        return refuse(err, "a malformed header");
    *value++ = '\0';
    value += strspn(value, BLANKS);

    bool framed = watch->request.has_length || watch->request.chunked;
    if (strcasecmp(line, "host") == 0)
        return check_authority(value, strlen(value), check, err);
    if (strcasecmp(line, "upgrade") == 0) {
        watch->request.may_switch = true;
    } else if (strcasecmp(line, "content-length") == 0) {
        if (framed || !isdigit((unsigned char)*value) ||
            !text_to_integer(value, 0, INT64_MAX, &length))
            return refuse(err, "an ambiguous length");
        watch->request.has_length = true;
        watch->request.length = length;
    } else if (strcasecmp(line, "transfer-encoding") == 0) {
        if (framed || !watch->request.is_version_1_1 || strcasecmp(value, "chunked") != 0)
            return refuse(err, "an ambiguous length");
        watch->request.chunked = true;
    }
    return 0;
}

/* Replies are not read, so a switch of protocols shows only in what the client sends next. */
static void end_request(struct http_watch *watch)
{
    watch->unwatched = watch->request.length;
    watch->place = watch->request.may_switch ? HTTP_PERHAPS : HTTP_REQUEST_LINE;
}

static int take_chunk_size(struct http_watch *watch, const char *line, struct error *err)
{
    size_t digits = strspn(line, "0123456789abcdefABCDEF");
    char next = line[digits + strspn(line + digits, BLANKS)];
    uint64_t size = strtoull(line, NULL, 16);

    if (!digits || size > INT64_MAX || (next && next != ';'))
        return refuse(err, "a malformed chunk");
    watch->unwatched = size;
    watch->place = size ? HTTP_CHUNK_END : HTTP_TRAILERS;
    return 0;
}

static int take_line(struct http_watch *watch, struct host_check check, struct error *err)
{
    char *line = (char *)watch->line.ptr;
    size_t length = watch->line.len - 1;
    bool has_return = length && line[length - 1] == '\r';

    length -= has_return;
    bool is_empty = !length;
    bool is_odd = memchr(line, '\r', length) || memchr(line, '\0', length);
    while (length && isspace((unsigned char)line[length - 1]))
        length--;
    line[length] = '\0';
    if (is_odd && (watch->place != HTTP_PERHAPS || memmem(line, length, " HTTP/", 6)))
        return refuse(err, "a stray control character");

    switch (watch->place) {
    case HTTP_PERHAPS:
    case HTTP_REQUEST_LINE:
        return length ? take_request_line(watch, line + strspn(line, BLANKS), check, err) : 0;
    case HTTP_CHUNK_SIZE:
        return has_return ? take_chunk_size(watch, line, err) : refuse(err, "a malformed chunk");
    case HTTP_CHUNK_END:
        watch->place = HTTP_CHUNK_SIZE;
        return has_return && is_empty ? 0 : refuse(err, "a malformed chunk");
    default:
        if (!is_empty)
            return take_header(watch, line, check, err);
        if (watch->place == HTTP_HEADERS && watch->request.chunked)
            watch->place = HTTP_CHUNK_SIZE;
        else
            end_request(watch);
        return 0;
    }
}

static bool rules_out_http(struct http_watch *watch, uint8_t letter)
{
    if (watch->place != HTTP_PERHAPS || watch->past_method)
        return false;
    watch->past_method = isspace(letter);
    return !watch->past_method && !is_token(letter);
}

/* Another protocol may send any amount without a newline, but not after "METHOD /". */
static int take_endless_line(struct http_watch *watch, struct error *err)
{
    const char *target = buffer_text(&watch->line);

    target += strcspn(target, BLANKS);
    target += strspn(target, BLANKS);
    if (watch->place != HTTP_PERHAPS || *target == '/' || strncasecmp(target, "http", 4) == 0)
        return refuse(err, "a line of over 64 KiB");
    watch->unwatched = UNWATCHED_FOREVER;
    return 0;
}

static int take_letter(struct http_watch *watch, uint8_t letter, struct host_check check,
                       struct error *err)
{
    if (watch->place == HTTP_PERHAPS && !watch->line.len && isspace(letter))
        return 0;
    if (rules_out_http(watch, letter)) {
        watch->unwatched = UNWATCHED_FOREVER;
        return 0;
    }
    buffer_append(&watch->line, bytes_of(&letter, 1));
    if (letter != '\n')
        return watch->line.len < HTTP_LINE_LIMIT ? 0 : take_endless_line(watch, err);

    int result = take_line(watch, check, err);
    watch->line.len = 0;
    watch->past_method = false;
    return result;
}

int http_watch_feed(struct http_watch *watch, struct bytes bytes, struct host_check check,
                    struct error *err)
{
    for (size_t done = 0; done < bytes.len;) {
        size_t skipped = min_size(watch->unwatched, bytes.len - done);
        http_watch_skip(watch, skipped);
        done += skipped;
        if (!skipped && take_letter(watch, bytes.ptr[done++], check, err) < 0)
            return error_pass(err);
    }
    return 0;
}

void http_watch_skip(struct http_watch *watch, uint64_t count)
{
    if (watch->unwatched != UNWATCHED_FOREVER)
        watch->unwatched -= count;
}

void http_watch_free(struct http_watch *watch)
{
    buffer_free(&watch->line);
}
