#include "lib/authority/authority.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "lib/base/uuid.h"
#include "lib/policy/hosts.h"

#define DAY_SECONDS 86400L
#define AUTHORITY_DAYS (30L * 365)
#define LEAF_DAYS 30
#define ROLE_DAYS 3653
#define SERIAL_BITS 127

struct keypair {
    EVP_PKEY *key;
    X509 *certificate;
};

#define auto_keypair __attribute__((cleanup(keypair_free)))

static void keypair_free(struct keypair *pair)
{
    EVP_PKEY_free(pair->key);
    X509_free(pair->certificate);
}

/* Valid from yesterday, for a guest whose clock is behind. */
static bool begin(struct keypair *pair, const char *common_name, long days)
{
    BIGNUM *serial = BN_new();
    X509 *certificate = pair->certificate = X509_new();

    pair->key = EVP_EC_gen("P-256");

    bool made = serial && certificate && pair->key &&
                X509_set_version(certificate, X509_VERSION_3) &&
                BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
                BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) &&
                X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_SECONDS) &&
                X509_gmtime_adj(X509_getm_notAfter(certificate), days * DAY_SECONDS) &&
                X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_UTF8,
                                           (const uint8_t *)common_name, -1, -1, 0) &&
                X509_set_pubkey(certificate, pair->key);
    BN_free(serial);
    return made;
}

static bool extend(X509 *certificate, const struct keypair *issuer, int nid, const char *value)
{
    X509V3_CTX context = {0};

    X509V3_set_ctx(&context, issuer->certificate, certificate, NULL, NULL, 0);

    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, nid, value);
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

/* Strict verifiers insist on all four. */
static bool finish(X509 *certificate, const struct keypair *issuer, const char *constraints,
                   const char *usage)
{
    return X509_set_issuer_name(certificate, X509_get_subject_name(issuer->certificate)) &&
           extend(certificate, issuer, NID_basic_constraints, constraints) &&
           extend(certificate, issuer, NID_key_usage, usage) &&
           extend(certificate, issuer, NID_subject_key_identifier, "hash") &&
           extend(certificate, issuer, NID_authority_key_identifier, "keyid:always") &&
           X509_sign(certificate, issuer->key, EVP_sha256());
}

/* One of the two is NULL. */
static bool append_pem(EVP_PKEY *key, X509 *certificate, struct buffer *into)
{
    BIO *output = BIO_new(BIO_s_mem());
    char *text = NULL;
    bool written = output && (key ? PEM_write_bio_PrivateKey(output, key, NULL, NULL, 0, NULL, NULL)
                                  : PEM_write_bio_X509(output, certificate));
    long length = written ? BIO_get_mem_data(output, &text) : 0;

    buffer_append(into, bytes_of(text, length));
    BIO_free(output);
    return written;
}

int authority_new(struct arena *arena, struct authority *ret, struct error *err)
{
    auto_free char *name = text_format("berth CA %s", uuid_new().text);
    auto_keypair struct keypair pair = {0};
    auto_buffer struct buffer key = {0};
    auto_buffer struct buffer certificate = {0};

    if (!begin(&pair, name, AUTHORITY_DAYS) ||
        !finish(pair.certificate, &pair, "critical,CA:TRUE,pathlen:0",
                "critical,keyCertSign,cRLSign") ||
        !append_pem(pair.key, NULL, &key) || !append_pem(NULL, pair.certificate, &certificate))
        return error_say(err, EIO, "OpenSSL cannot make a P-256 certificate authority");
    *ret = (struct authority){
        arena_text(arena, buffer_text(&key)), arena_text(arena, buffer_text(&certificate)),
        arena_format(arena, "%08lx", X509_subject_name_hash(pair.certificate))};
    return 0;
}

static bool load(const struct authority *authority, struct keypair *ret)
{
    BIO *key = BIO_new_mem_buf(authority->key, -1);
    BIO *certificate = BIO_new_mem_buf(authority->certificate, -1);

    ret->key = PEM_read_bio_PrivateKey(key, NULL, NULL, (void *)"");
    ret->certificate = PEM_read_bio_X509(certificate, NULL, NULL, (void *)"");
    BIO_free(key);
    BIO_free(certificate);
    return ret->key && ret->certificate;
}

int authority_sign(const struct authority *authority, const char *host, struct buffer *pem,
                   struct error *err)
{
    auto_keypair struct keypair issuer = {0};
    auto_keypair struct keypair leaf = {0};
    struct address address;
    char name[NAME_SIZE];
    bool is_address = address_parse(host, &address);

    /* A comma would add a second name. */
    if (!is_address && !name_parse(bytes_of_text(host), name))
        return error_say(err, EINVAL, "a certificate is for a host name or an address");
    if (!load(authority, &issuer))
        return error_say(err, EBADMSG, "the project's certificate authority is damaged");

    auto_free char *subject = is_address ? text_format("IP:%s", host) : text_format("DNS:%s", name);
    if (!begin(&leaf, "berth gateway", LEAF_DAYS) ||
        !extend(leaf.certificate, &issuer, NID_subject_alt_name, subject) ||
        !extend(leaf.certificate, &issuer, NID_ext_key_usage, "serverAuth") ||
        !finish(leaf.certificate, &issuer, "critical,CA:FALSE", "critical,digitalSignature") ||
        !append_pem(leaf.key, NULL, pem) || !append_pem(NULL, leaf.certificate, pem))
        return error_say(err, EIO, "OpenSSL cannot make a certificate for %s", host);
    return 0;
}

int authority_sign_role(const struct authority *authority, const char *name, const char *usage,
                        struct buffer *key, struct buffer *certificate, struct error *err)
{
    auto_keypair struct keypair issuer = {0};
    auto_keypair struct keypair leaf = {0};

    if (!load(authority, &issuer) || !begin(&leaf, name, ROLE_DAYS) ||
        !extend(leaf.certificate, &issuer, NID_ext_key_usage, usage) ||
        !finish(leaf.certificate, &issuer, "critical,CA:FALSE", "critical,digitalSignature") ||
        !append_pem(leaf.key, NULL, key) || !append_pem(NULL, leaf.certificate, certificate))
        return error_say(err, EIO, "OpenSSL cannot make a certificate for %s", name);
    return 0;
}
