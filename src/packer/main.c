/* berth-packer. protocol/packer.h says how it is called. */
#include <openssl/evp.h>
#include <sys/resource.h>

#include "lib/base/sanitizer.h"
#include "lib/launch/privilege.h"
#include "lib/launch/syscall_filter.h"
#include "packer/erofs.h"
#include "packer/layer.h"
#include "protocol/packer.h"

#define CPU_LIMIT_S 3600
/* A sanitizer reserves far more address space than the program uses. */
#define MEMORY_LIMIT (WITH_SANITIZER ? RLIM_INFINITY : (rlim_t)(4 * GIB))

static const struct syscall_rule allowed_calls[] = {
    ALLOW_MEMORY, ALLOW_EXIT,   ALLOW(read),  ALLOW(write),      ALLOW(writev),    ALLOW(pwrite64),
    ALLOW(lseek), ALLOW(close), ALLOW(fstat), ALLOW(newfstatat), ALLOW(fallocate), ALLOW(futex),
};

static int confine(struct error *err)
{
    /* OpenSSL opens its settings at its first use, which must therefore come before the filter. */
    (void)EVP_Digest("", 0, (uint8_t[EVP_MAX_MD_SIZE]){0}, NULL, EVP_sha256(), NULL);
    if (privilege_drop(NOBODY_ID, err) < 0 || privilege_die_with_parent(err) < 0 ||
        privilege_forbid_tracing(err) < 0)
        return error_wrap(err, "confine the packer");
    if (setrlimit(RLIMIT_DATA, &(struct rlimit){MEMORY_LIMIT, MEMORY_LIMIT}) < 0 ||
        setrlimit(RLIMIT_CPU, &(struct rlimit){CPU_LIMIT_S, CPU_LIMIT_S}) < 0)
        return error_set(err, errno, "confine the packer");
    /* Other calls fail and do not kill, since libraries try some and then do without. */
    if (syscall_filter_install(SYSCALL_FILTER(allowed_calls, EPERM), err) < 0)
        return error_wrap(err, "confine the packer");
    return 0;
}

static int pack(int argc, char **argv, struct error *err)
{
    int64_t byte_limit, under_count;

    if (argc < 3 || !text_to_integer(argv[1], 0, 1024 * GIB, &byte_limit) ||
        !text_to_integer(argv[2], PACKER_OVER_UNKNOWN, LAYER_LIMIT, &under_count))
        return error_say(err, EINVAL, "this program is started by berth serve");
    if (confine(err) < 0)
        return error_pass(err);

    struct tree tree = tree_new(PACKER_IMAGE_FD, byte_limit, (int)under_count);
    for (; tree.layer < argc - 3; tree.layer++) {
        const char *diff_id = argv[3 + tree.layer];

        if (layer_apply(&tree, PACKER_FIRST_LAYER_FD + tree.layer, *diff_id == '-' ? NULL : diff_id,
                        err) < 0)
            return error_wrap(err, "layer %d", tree.layer + 1);
    }
    return erofs_finish(&tree, err);
}

int main(int argc, char **argv)
{
    struct error err = {0};
    bool failed = pack(argc, argv, &err) < 0;

    /* This skips the handlers that run at an exit, which could not work under the filter. */
    _exit(failed && io_write_all(STDOUT_FILENO, bytes_of(&err, sizeof(err)), FOREVER) <= 0);
}
