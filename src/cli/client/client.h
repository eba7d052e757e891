/* Makes requests to the server's HTTP API.
 *
 * When the server refuses a request, the error's reason is the reply's detail `reason`, or else its
 * `code`. The errno is EAGAIN if the server calls the error retryable, ENOENT for a 404, EACCES for
 * a 401, and otherwise EINVAL. A request that got no whole answer fails with ECONNREFUSED or
 * ECONNRESET, and one that a signal cut short with EINTR. */
#pragma once

#include <curl/curl.h>

#include "protocol/codec/codec.h"

struct client {
    CURL *curl;
    char *url; /* with no slash at its end */
    char *token;
    const char *project; /* overrides BERTH_PROJECT; borrowed */
    int home;            /* -1 when BERTH_URL names the server */
    bool may_start;      /* it may start a local server */
    bool started;        /* it has started one */
    bool has_shown_notice;
    bool reached; /* the server has answered before, so it is worth waiting for */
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
    const char *header;  /* an extra header line, or NULL */
    bool single_try;
    bool ignores_signals; /* the reply names something that the caller must clean up */
    int time_limit_s;     /* FOREVER, or 0 for two minutes unless a body is streamed */

    /* If set, this streams the request's body. It returns a count, 0 at the end, or an error. */
    ssize_t (*read_body)(void *context, void *into, size_t size, struct error *err);
    /* If set, this gets the body of a successful reply piece by piece. */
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

/* Decides whether the failure in err is worth another try. If so it waits, finds or starts a local
 * server again if need be, and returns 0. Otherwise it fails. */
int client_retry(struct client *client, struct retry *retry, struct error *err);

/* Sets the URL, proxy and TLS options on a handle other than the client's own. */
void client_configure(const struct client *client, CURL *curl, const char *path);
/* Connects such a handle, for use with curl_easy_send and curl_easy_recv. */
int client_connect(const struct client *client, CURL *curl, curl_socket_t *ret, struct error *err);
int client_transport_error(const struct client *client, CURLcode code, struct error *err);

/* The caller frees these. */
char *url_escaped(const char *text);
char *url_unescaped(const char *text);

const char *arena_url_escaped(struct arena *arena, const char *text);
