#include "gateway/certificates.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include "protocol/gateway/packets.h"

#define LEAF_LIMIT 256
/* How long a certificate is cached. It is valid for far longer. */
#define LEAF_KEPT_MS ((int64_t)24 * 3600 * 1000)
#define PEM_LIMIT (16 * MIB)

struct leaf {
    char host[NAME_SIZE];
    EVP_PKEY *key;
    X509 *certificate;
    int64_t stale_at_ms;
};

/* Held while the keeper is asked, so that it signs one at a time. */
static pthread_mutex_t leaves_lock = PTHREAD_MUTEX_INITIALIZER;
static struct leaf leaves[LEAF_LIMIT];
static size_t next_leaf;

static pthread_mutex_t roots_lock = PTHREAD_MUTEX_INITIALIZER;
static X509_STORE *roots;

static int fetch_pem(struct gateway *gateway, const struct gateway_packet *request,
                     struct buffer *into, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct gateway_packet answer = {0};
    auto_fd int file = -1;
    auto_fd int reply_socket = gateway_ask(gateway, request, &arena, &answer, &file, err);

    if (reply_socket < 0)
        return error_pass(err);
    if (io_read_to_end(file, PEM_LIMIT, into) < 0 || !into->len)
        return error_say(err, EIO, "%s",
                         answer.entry.why ? answer.entry.why : "the keeper gave no certificate");
    return 0;
}

static int fetch_leaf(struct gateway *gateway, const char *host, struct leaf *leaf,
                      struct error *err)
{
    auto_buffer struct buffer pem = {0};

    EVP_PKEY_free(leaf->key);
    X509_free(leaf->certificate);
    *leaf = (struct leaf){0};
    if (fetch_pem(gateway, &(struct gateway_packet){PACKET_SIGN, {.host = host}}, &pem, err) < 0)
        return error_pass(err);

    BIO *input = BIO_new_mem_buf(pem.ptr, (int)pem.len);
    leaf->key = PEM_read_bio_PrivateKey(input, NULL, NULL, (void *)"");
    leaf->certificate = PEM_read_bio_X509(input, NULL, NULL, (void *)"");
    BIO_free(input);
    if (!leaf->key || !leaf->certificate)
        return error_say(err, EBADMSG, "the keeper's certificate is damaged");
    text_set(leaf->host, sizeof(leaf->host), host);
    leaf->stale_at_ms = clock_wall_ms() + LEAF_KEPT_MS;
    return 0;
}

int certificates_present(struct gateway *gateway, const char *host, SSL *ssl, struct error *err)
{
    scoped_lock(&leaves_lock);
    struct leaf *leaf = leaves;

    while (leaf < leaves + LEAF_LIMIT &&
           !(text_equal(leaf->host, host) && leaf->stale_at_ms > clock_wall_ms()))
        leaf++;
    if (leaf == leaves + LEAF_LIMIT) {
        leaf = &leaves[next_leaf++ % LEAF_LIMIT];
        if (fetch_leaf(gateway, host, leaf, err) < 0)
            return error_pass(err);
    }
    if (!SSL_use_certificate(ssl, leaf->certificate) || !SSL_use_PrivateKey(ssl, leaf->key))
        return error_say(err, EBADMSG, "the keeper's certificate does not fit its key");
    return 0;
}

static int fetch_roots(struct gateway *gateway, struct error *err)
{
    auto_buffer struct buffer pem = {0};

    if (fetch_pem(gateway, &(struct gateway_packet){PACKET_ROOTS}, &pem, err) < 0)
        return error_pass(err);

    BIO *input = BIO_new_mem_buf(pem.ptr, (int)pem.len);
    roots = X509_STORE_new();
    if (!input || !roots)
        abort();
    for (X509 *root; (root = PEM_read_bio_X509(input, NULL, NULL, (void *)"")); X509_free(root))
        (void)X509_STORE_add_cert(roots, root);
    BIO_free(input);
    ERR_clear_error();
    return 0;
}

int certificates_trust_roots(struct gateway *gateway, SSL *ssl, struct error *err)
{
    scoped_lock(&roots_lock);

    if (!roots && fetch_roots(gateway, err) < 0)
        return error_pass(err);
    return SSL_set1_verify_cert_store(ssl, roots) ? 0 : error_say(err, ENOMEM, "use the roots");
}
