#include "lib/http/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#define HANDSHAKE_RECORD 0x16

bool tls_use_chain(SSL_CTX *context, struct bytes pem)
{
    BIO *input = BIO_new_mem_buf(pem.ptr, (int)pem.len);
    X509 *certificate = PEM_read_bio_X509(input, NULL, NULL, (void *)"");
    bool is_sound = certificate && SSL_CTX_use_certificate(context, certificate);

    for (X509_free(certificate); (certificate = PEM_read_bio_X509(input, NULL, NULL, (void *)""));
         X509_free(certificate))
        is_sound = is_sound && SSL_CTX_add1_chain_cert(context, certificate);
    BIO_free(input);
    return is_sound;
}

bool tls_use_key(SSL_CTX *context, struct bytes pem)
{
    BIO *input = BIO_new_mem_buf(pem.ptr, (int)pem.len);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(input, NULL, NULL, (void *)"");
    bool is_sound =
        key && SSL_CTX_use_PrivateKey(context, key) && SSL_CTX_check_private_key(context);

    EVP_PKEY_free(key);
    BIO_free(input);
    return is_sound;
}

int tls_context_new(struct bytes chain, struct bytes key, SSL_CTX **ret, struct error *err)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    const char *fault =
        !context || !tls_use_chain(context, chain) ? "tls-cert must be a PEM file of certificates"
        : !tls_use_key(context, key) ? "tls-key must be the PEM key of tls-cert, with no passphrase"
                                     : NULL;

    ERR_clear_error();
    if (fault) {
        SSL_CTX_free(context);
        return error_say(err, EINVAL, "%s", fault);
    }
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    *ret = context;
    return 0;
}

bool tls_is_offered(int fd, int64_t deadline)
{
    uint8_t first;

    return io_wait(fd, POLLIN, deadline) > 0 && recv(fd, &first, 1, MSG_PEEK) == 1 &&
           first == HANDSHAKE_RECORD;
}

static ssize_t outcome(SSL *session, int result)
{
    int cause = SSL_get_error(session, result);

    ERR_clear_error();
    return cause == SSL_ERROR_NONE                                         ? result
           : cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE ? -EAGAIN
           : cause == SSL_ERROR_ZERO_RETURN                                ? 0
                                                                           : -ECONNRESET;
}

static ssize_t tls_read(struct transport *transport, void *into, size_t size)
{
    ERR_clear_error();
    return outcome(transport->state, SSL_read(transport->state, into, (int)min_size(size, MIB)));
}

/* The parts are gathered into one TLS record. A retry gathers the same bytes first, as OpenSSL
 * requires. */
static ssize_t tls_write(struct transport *transport, const struct iovec *parts, int count)
{
    uint8_t record[SSL3_RT_MAX_PLAIN_LENGTH];
    size_t length = 0;

    for (int i = 0; i < count && length < sizeof(record); i++) {
        size_t share = min_size(parts[i].iov_len, sizeof(record) - length);

        if (share)
            memcpy(record + length, parts[i].iov_base, share);
        length += share;
    }
    ERR_clear_error();
    ssize_t put = outcome(transport->state, SSL_write(transport->state, record, (int)length));
    return put == 0 && length ? -EPIPE : put;
}

static void tls_close_write(struct transport *transport)
{
    (void)SSL_shutdown(transport->state);
    (void)shutdown(transport->fd, SHUT_WR);
}

bool tls_accept(SSL_CTX *context, int fd, int64_t deadline, struct transport *ret)
{
    SSL *session = SSL_new(context);

    for (bool goes_on = session && SSL_set_fd(session, fd); goes_on;) {
        ssize_t result = outcome(session, SSL_accept(session));

        if (result == 1) {
            *ret = (struct transport){fd, session, tls_read, tls_write, tls_close_write, true};
            return true;
        }
        goes_on = result == -EAGAIN &&
                  io_wait(fd, SSL_want_write(session) ? POLLOUT : POLLIN, deadline) > 0;
    }
    SSL_free(session);
    return false;
}

void tls_free(struct transport *transport)
{
    SSL_free(transport->state);
}
