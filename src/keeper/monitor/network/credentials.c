#include "keeper/monitor/network/credentials.h"

#include "lib/base/program.h"
#include "lib/base/seqpacket.h"
#include "lib/vmm/jail.h"

#define ROOTS_LIMIT (8 * MIB)
#define SIGNER_TIMEOUT_MS 30000

int credentials_sign(int dir, const struct cgroup_entry *cgroup, const char *authority,
                     const char *host, int *ret_file, struct error *err)
{
    auto_free char *program = NULL;
    struct jail signer;

    if (program_find_own("berth-signer", &program, err) < 0)
        return error_pass(err);
    int output = *ret_file = memory_file_new(bytes_of_text(""));
    if (output < 0)
        return error_set(err, output, "create a file for the signer");

    const int fds[] = {output, output, output};
    if (jail_start_own(program, (const char *[]){"berth-signer", authority, host, NULL}, dir, fds,
                       COUNT_OF(fds), cgroup, &signer, err) < 0)
        return error_pass(err);

    bool has_signed = jail_has_exited(&signer, SIGNER_TIMEOUT_MS) && jail_exited_cleanly(&signer);
    jail_kill(&signer);
    if (lseek(output, 0, SEEK_SET) < 0)
        return error_set(err, errno, "rewind the signer's file");
    return has_signed ? 0 : error_say(err, EIO, "berth-signer failed");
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

int credentials_read_roots(const char *extra, int *ret_file, struct error *err)
{
    auto_buffer struct buffer pem = {0};

    if (read_roots(extra, &pem, err) < 0)
        return error_pass(err);
    *ret_file = memory_file_new(buffer_bytes(&pem));
    return *ret_file < 0 ? error_set(err, *ret_file, "pass on the roots") : 0;
}
