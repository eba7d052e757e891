/* Calls to the HTTP API.
 *
 * A refusal's reason is the API's `reason` detail, or else its `code`. Its errno is EAGAIN if the
 * server calls it retryable, ENOENT for a 404, EACCES for a 401, and else EINVAL. A call that got
 * no whole answer fails with ECONNREFUSED or ECONNRESET, and one cut short by a signal with EINTR.
 */
#pragma once

#include <curl/curl.h>

#include "protocol/codec/codec.h"

struct client {
    CURL *curl;
    char *url; /* with no slash at its end */
    char *token;
    const char *project; /* for the operator to act in, in place of BERTH_PROJECT; borrowed */
    int home;            /* -1 when BERTH_URL names the server */
    bool may_start;      /* a local server */
    bool started;        /* this process started it */
    bool has_shown_notice;
    bool reached; /* it has answered before, so it is worth waiting for */
};

enum client_mode {
    START_IF_NEEDED,
    NEVER_START, /* ESRCH if the home has no server */
};

#define auto_client __attribute__((cleanup(client_close)))
#define CLIENT_CLOSED {.home = -1}

int client_open(struct client *client, enum client_mode mode, struct error *err);
void client_close(struct client *client);

struct request {
    const char *method;
    const char *path;
    struct message body; /* or NO_MESSAGE */
    const char *header;  /* one more */
    bool single_try;
    bool ignores_signals; /* while in flight: the answer names something to clean up */
    int time_limit_s;     /* FOREVER, or 0 for two minutes unless a body is streamed */

    /* A streamed body. Gives a count, 0 at the end, or a failure. */
    ssize_t (*read_body)(void *context, void *into, size_t size, struct error *err);
    /* Takes the body of a success in place of ret. */
    int (*write_reply)(void *context, struct bytes piece, struct error *err);
    void *context;
};

/* Repeats the request under one Idempotency-Key while the server is away or asks for that, and
 * decodes the reply into ret. If ret is NO_MESSAGE, arena may be NULL. */
int client_call(struct client *client, const struct request *request, struct arena *arena,
                struct message ret, struct error *err);
/* The same for a caller that needs nothing of the reply, or takes it with write_reply. */
int client_send(struct client *client, const struct request *request, struct error *err);
__attribute__((format(printf, 5, 6))) int client_get(struct client *client, struct arena *arena,
                                                     struct message ret, struct error *err,
                                                     const char *format, ...);
/* Fetches every page, and decodes all their items into ret as one list. query is "" or ends with
 * '&'. */
int client_list(struct client *client, const char *path, const char *query, struct arena *arena,
                struct message ret, struct error *err);

/* Waits until the server answers. This goes before a request that must not be repeated. */
int client_await_server(struct client *client, struct error *err);

/* Starts as {0}. */
struct retry {
    int64_t since;
    int pause_ms;
};

/* After the failure in err: waits and returns 0 if another try makes sense, with a local server
 * found or started again. Otherwise it fails. */
int client_retry(struct client *client, struct retry *retry, struct error *err);

/* For a connection that is not the client's own: where it goes and by what route. */
void client_configure(const struct client *client, CURL *curl, const char *path);
/* Makes such a connection, for curl_easy_send and curl_easy_recv. */
int client_connect(const struct client *client, CURL *curl, curl_socket_t *ret, struct error *err);
int client_transport_error(const struct client *client, CURLcode code, struct error *err);

/* The caller frees these. */
char *url_escaped(const char *text);
char *url_unescaped(const char *text);

const char *arena_url_escaped(struct arena *arena, const char *text);
