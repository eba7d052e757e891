#include "keeper/monitor/network/credentials.h"

#include "lib/base/program.h"
#include "lib/policy/hosts.h"
#include "protocol/gateway/packets.h"

#define ROOTS_LIMIT (8 * MIB)

static void answer(int reply_socket, struct buffer *pem, const struct error *failure)
{
    if (failure)
        (void)packet_send(reply_socket,
                          json_pack("{ss so}", "type", "refused", "why",
                                    json_from_bytes(bytes_of_text(failure->text))),
                          -1, 0);
    else
        (void)packet_send_file(reply_socket, json_pack("{ss}", "type", "pem"), buffer_bytes(pem));
}

static int sign(int dir, const char *authority, const char *host, struct buffer *pem,
                struct error *err)
{
    auto_free char *signer = NULL;
    char name[NAME_SIZE];
    struct address address;

    if (!address_parse(host, &address) && !name_parse(bytes_of_text(host), name))
        return error_say(err, EINVAL, "a certificate is for a host name or an address");
    if (program_find_own("berth-signer", &signer, err) < 0)
        return error_pass(err);
    return program_run(dir, (const char *[]){signer, authority, host, NULL}, pem, err);
}

void credentials_send_leaf(int dir, const json_t *settings, const char *host, int reply_socket)
{
    auto_buffer struct buffer pem = {0};
    struct error err;

    answer(reply_socket, &pem,
           sign(dir, json_get_text(settings, "authority", ""), host, &pem, &err) < 0 ? &err : NULL);
}

static int read_roots(const char *extra, struct buffer *pem, struct error *err)
{
    static const char *const bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                          "/etc/pki/tls/certs/ca-bundle.crt",
                                          "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};

    for (size_t i = 0; i < COUNT_OF(bundles) && !pem->len; i++)
        (void)file_read(AT_FDCWD, bundles[i], ROOTS_LIMIT, pem, err);
    if (!extra && !pem->len)
        return error_say(err, ENOENT, "the host has no CA certificates; install ca-certificates");
    buffer_printf(pem, "\n");
    return extra ? file_read(AT_FDCWD, extra, ROOTS_LIMIT, pem, err) : 0;
}

void credentials_send_roots(const json_t *settings, int reply_socket)
{
    auto_buffer struct buffer pem = {0};
    struct error err;

    answer(reply_socket, &pem,
           read_roots(json_get_text(settings, "upstream_ca", NULL), &pem, &err) < 0 ? &err : NULL);
}
