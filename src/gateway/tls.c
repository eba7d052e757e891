#include "gateway/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <sys/socket.h>

#include "gateway/certificates.h"

#define HANDSHAKE_TIMEOUT_MS 30000
#define HTTP2 "\2h2"
#define HTTP1 "\10http/1.1"

struct handshake {
    struct gateway *gateway;
    const struct destination *to;
    int upstream; /* -1 once it has been tried */
    struct opened_tls *result;
    struct error refusal;
};

static ssize_t outcome(SSL *ssl, int result)
{
    int fault = result > 0 ? SSL_ERROR_NONE : SSL_get_error(ssl, result);

    ERR_clear_error();
    if (fault == SSL_ERROR_WANT_READ || fault == SSL_ERROR_WANT_WRITE)
        return -EAGAIN;
    return result > 0 ? result : fault == SSL_ERROR_ZERO_RETURN ? 0 : -ECONNRESET;
}

/* Takes all the records that have come, so that each turn of the pump moves more than one. */
static ssize_t read_tls(struct transport *transport, void *into, size_t size)
{
    size_t filled = 0;
    ssize_t got;

    do {
        got = outcome(transport->state,
                      SSL_read(transport->state, (uint8_t *)into + filled, (int)(size - filled)));
        filled += got > 0 ? got : 0;
    } while (got > 0 && filled < size);
    return filled ? (ssize_t)filled : got;
}

static ssize_t write_tls(struct transport *transport, const struct iovec *parts, int count)
{
    return outcome(transport->state, SSL_write(transport->state, parts->iov_base,
                                               (int)min_size(parts->iov_len, INT32_MAX)));
}

static void close_tls(struct transport *transport)
{
    (void)SSL_shutdown(transport->state);
    ERR_clear_error();
    (void)shutdown(transport->fd, SHUT_WR);
}

/* A plain descriptor's BIO makes no system call but read and write. */
static struct transport transport_new(SSL_CTX *context, int fd)
{
    SSL *ssl = SSL_new(context);
    BIO *socket = BIO_new_fd(fd, BIO_NOCLOSE);

    if (!ssl || !socket)
        abort();
    SSL_set_bio(ssl, socket, socket);
    return (struct transport){fd, ssl, read_tls, write_tls, close_tls};
}

static int shake_hands(struct transport *transport, struct error *err)
{
    int64_t deadline = deadline_after(HANDSHAKE_TIMEOUT_MS);
    SSL *ssl = transport->state;

    for (int result; (result = SSL_do_handshake(ssl)) <= 0;) {
        int fault = SSL_get_error(ssl, result);
        const char *reason = ERR_reason_error_string(ERR_peek_last_error());

        ERR_clear_error();
        if (SSL_get_verify_result(ssl) != X509_V_OK)
            return error_say(
                err, EACCES,
                "its certificate is not trusted (%s); the setting upstream-ca adds an authority",
                X509_verify_cert_error_string(SSL_get_verify_result(ssl)));
        if (fault != SSL_ERROR_WANT_READ && fault != SSL_ERROR_WANT_WRITE)
            return error_say(err, EPROTO, "the TLS handshake failed: %s",
                             reason ? reason : "the connection ended");
        if (io_wait(transport->fd, fault == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, deadline) < 0)
            return error_say(err, ETIMEDOUT, "the TLS handshake timed out");
    }
    return 0;
}

static SSL_CTX *context_new(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);

    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION))
        abort();
    /* An unexpected end is ignored, since HTTP's framing shows whether a message was cut. Tickets
     * are off, since a resumed session would skip the checks here. */
    SSL_CTX_set_options(context,
                        SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_TICKET);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    return context;
}

static SSL_CTX *towards_guest, *towards_upstream;

static int connect_upstream(struct handshake *handshake, int fd, struct bytes protocols,
                            struct error *err)
{
    const struct destination *to = handshake->to;
    struct transport *upstream = &handshake->result->upstream;

    *upstream = transport_new(towards_upstream, fd);
    SSL *ssl = upstream->state;
    SSL_set_connect_state(ssl);
    SSL_set_verify(ssl, SSL_VERIFY_PEER, NULL);
    SSL_set_hostflags(ssl,
                      X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    bool is_aimed = to->is_name
                        ? SSL_set_tlsext_host_name(ssl, to->host) && SSL_set1_host(ssl, to->host)
                        : X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), to->host);
    if (!is_aimed ||
        (protocols.len && SSL_set_alpn_protos(ssl, protocols.ptr, (unsigned)protocols.len) != 0))
        return error_say(err, EINVAL, "TLS cannot be aimed at this host");
    if (certificates_trust_roots(handshake->gateway, ssl, err) < 0)
        return error_pass(err);
    return shake_hands(upstream, err);
}

/* Gives the protocol that the upstream chose, as ALPN lists it. */
static const char *try_upstream(struct handshake *handshake, struct bytes protocols)
{
    struct opened_tls *result = handshake->result;
    int fd = take_fd(&handshake->upstream);
    const uint8_t *chosen = NULL;
    unsigned length = 0;

    if (fd >= 0 && connect_upstream(handshake, fd, protocols, &result->upstream_failure) < 0)
        result->upstream.fd = -1;
    if (result->upstream.fd < 0)
        return NULL;
    SSL_get0_alpn_selected(result->upstream.state, &chosen, &length);
    return length == 2 && memcmp(chosen, "h2", length) == 0 ? HTTP2 : HTTP1;
}

static bool offers(struct bytes list, const char *protocol)
{
    struct bytes name;

    for (uint64_t length;
         bytes_take_integer(&list, 1, &length) && bytes_take(&list, length, &name);) {
        if (length == (uint8_t)protocol[0] && memcmp(name.ptr, protocol + 1, length) == 0)
            return true;
    }
    return false;
}

static int choose_protocol(SSL *ssl, const uint8_t **ret, uint8_t *ret_length,
                           const uint8_t *offered, unsigned offered_length, void *unused)
{
    struct handshake *handshake = SSL_get_app_data(ssl);
    bool has_http2 = offers(bytes_of(offered, offered_length), HTTP2);
    bool has_http1 = offers(bytes_of(offered, offered_length), HTTP1);
    const char *chosen = try_upstream(handshake, bytes_of_text(!has_http2  ? HTTP1
                                                               : has_http1 ? HTTP2 HTTP1
                                                                           : HTTP2));

    if (!chosen)
        chosen = has_http2 && !has_http1 ? HTTP2 : HTTP1;
    handshake->result->is_http2 = text_equal(chosen, HTTP2);
    if (!(handshake->result->is_http2 ? has_http2 : has_http1))
        return SSL_TLSEXT_ERR_NOACK;
    *ret = (const uint8_t *)chosen + 1;
    *ret_length = (uint8_t)chosen[0];
    return SSL_TLSEXT_ERR_OK;
}

/* On a refused connection the certificate is for whatever name the guest asks for, so that it can
 * read why. */
static int present_certificate(SSL *ssl, void *unused)
{
    struct handshake *handshake = SSL_get_app_data(ssl);
    const char *claim = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    bool has_upstream = handshake->upstream >= 0 || handshake->result->upstream.state;
    char name[NAME_SIZE];

    if (claim && has_upstream && !destination_is(handshake->to, bytes_of_text(claim)))
        return error_say(&handshake->refusal, EACCES, "it asks for another host, %.253s", claim) >=
               0;
    bool is_named = claim && name_parse(bytes_of_text(claim), name);
    return certificates_present(handshake->gateway, is_named ? name : handshake->to->host, ssl,
                                &handshake->refusal) >= 0;
}

static void make_contexts(void)
{
    if (!OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL))
        abort();
    towards_upstream = context_new(TLS_client_method());
    towards_guest = context_new(TLS_server_method());
    SSL_CTX_set_cert_cb(towards_guest, present_certificate, NULL);
    SSL_CTX_set_alpn_select_cb(towards_guest, choose_protocol, NULL);
}

int tls_open(struct gateway *gateway, const struct destination *to, int guest, int upstream,
             struct opened_tls *ret, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct handshake handshake = {gateway, to, upstream, ret};

    pthread_once(&once, make_contexts);
    ret->upstream.fd = -1;
    ret->guest = transport_new(towards_guest, guest);
    SSL_set_accept_state(ret->guest.state);
    SSL_set_app_data(ret->guest.state, &handshake);
    int result = shake_hands(&ret->guest, err);
    SSL_set_app_data(ret->guest.state, NULL);
    if (handshake.refusal.code)
        *err = handshake.refusal;
    else if (result < 0)
        (void)error_wrap(err, "the guest may not trust berth's authority");
    if (result < 0)
        return error_pass(err);
    /* A guest that offered no protocol speaks HTTP/1. */
    (void)try_upstream(&handshake, bytes_of_text(""));
    return 0;
}

void tls_close(struct opened_tls *opened)
{
    SSL_free(opened->guest.state);
    SSL_free(opened->upstream.state);
}
