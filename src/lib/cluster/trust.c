#include "lib/cluster/trust.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "lib/http/tls.h"

/* A certificate that names no use is valid for all, so this demands exactly one. */
static bool is_for(X509 *certificate, enum cluster_role role)
{
    return (X509_get_extended_key_usage(certificate) & (XKU_SSL_CLIENT | XKU_SSL_SERVER)) ==
           (role == ROLE_NODE ? XKU_SSL_SERVER : XKU_SSL_CLIENT);
}

static int check_peer(int is_sound, X509_STORE_CTX *check)
{
    const SSL *session = X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx());

    if (!is_sound ||
        is_for(X509_STORE_CTX_get0_cert(check), SSL_is_server(session) ? ROLE_SERVER : ROLE_NODE))
        return is_sound;
    X509_STORE_CTX_set_error(check, X509_V_ERR_INVALID_PURPOSE);
    return false;
}

/* The file may hold several CAs while one is being replaced by another. */
static bool use_authorities(SSL_CTX *context, struct bytes pem)
{
    BIO *input = BIO_new_mem_buf(pem.ptr, (int)pem.len);
    int count = 0;

    for (X509 *each; input && (each = PEM_read_bio_X509(input, NULL, NULL, (void *)""));
         X509_free(each))
        count += X509_STORE_add_cert(SSL_CTX_get_cert_store(context), each);
    BIO_free(input);
    return count > 0;
}

static const char *load(SSL_CTX *context, enum cluster_role role, struct bytes ca,
                        struct bytes chain, struct bytes key)
{
    if (!context || !use_authorities(context, ca))
        return "cluster-ca must be a PEM file of certificates";
    if (!tls_use_chain(context, chain))
        return "cluster-cert must be a PEM file of certificates";
    if (!tls_use_key(context, key))
        return "cluster-key must be the PEM key of cluster-cert, with no passphrase";
    if (is_for(SSL_CTX_get0_certificate(context), role))
        return NULL;
    return role == ROLE_NODE
               ? "a node's cluster-cert must be for serverAuth and not clientAuth, as node.pem is"
               : "a server's cluster-cert must be for clientAuth and not serverAuth, as server.pem "
                 "is";
}

int trust_new(enum cluster_role role, struct bytes ca, struct bytes chain, struct bytes key,
              SSL_CTX **ret, struct error *err)
{
    SSL_CTX *context = SSL_CTX_new(role == ROLE_NODE ? TLS_server_method() : TLS_client_method());
    const char *fault = load(context, role, ca, chain, key);

    ERR_clear_error();
    if (fault) {
        SSL_CTX_free(context);
        return error_say(err, EINVAL, "%s", fault);
    }
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, check_peer);
    SSL_CTX_set_num_tickets(context, 0);
    /* The CA's certificate is not sent along, since parsing it would slow each handshake. */
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN | SSL_MODE_ENABLE_PARTIAL_WRITE |
                                  SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
    *ret = context;
    return 0;
}
