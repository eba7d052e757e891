/* berth-signer AUTHORITY HOST prints a key and a certificate. It is a program of its own so that no
 * process that reads a guest's bytes ever holds an authority's key. HOST comes from a gateway, so
 * the signer reads the authority and gives up its privileges before it looks at HOST. */
#include <openssl/crypto.h>
#include <stdio.h>

#include "lib/authority/authority.h"
#include "lib/launch/privilege.h"
#include "lib/launch/syscall_filter.h"
#include "protocol/keeper/children.h"

/* It can open nothing. OpenSSL tries other calls, and does without them. */
static const struct syscall_rule rules[] = {
    ALLOW_MEMORY,  ALLOW_CLOCKS, ALLOW_EXIT,    ALLOW(write),
    ALLOW(writev), ALLOW(futex), ALLOW(getpid), ALLOW(getrandom),
};

static int confine(struct error *err)
{
    /* The host's configuration of OpenSSL may name libraries to load. */
    (void)OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL);
    if (privilege_drop(SIGNER_ID_BASE + getpid(), err) < 0 || privilege_forbid_tracing(err) < 0 ||
        privilege_die_with_parent(err) < 0)
        return error_pass(err);
    return syscall_filter_install(SYSCALL_FILTER(rules, ENOSYS), err);
}

int main(int argc, char **argv)
{
    auto_arena struct arena arena = {0};
    struct authority authority = {0};
    auto_buffer struct buffer pem = {0};
    struct error err;

    if (argc != 3) {
        (void)fputs("berth starts this program by itself\n", stderr);
        return EXIT_FAILURE;
    }
    if (document_read(AT_FDCWD, argv[1], &arena, authority_target(&authority), &err) < 0 ||
        confine(&err) < 0 || authority_sign(&authority, argv[2], &pem, &err) < 0) {
        (void)fputs(err.text, stderr);
        _exit(EXIT_FAILURE);
    }
    _exit(io_write_all(STDOUT_FILENO, buffer_bytes(&pem), FOREVER) < 0 ? EXIT_FAILURE
                                                                       : EXIT_SUCCESS);
}
