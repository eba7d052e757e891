/* berth-packer; packer.h says how it is called. */
#include <grp.h>
#include <openssl/evp.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "packer/erofs.h"
#include "packer/layer.h"
#include "protocol/packer.h"

#define NOBODY 65534
#define CPU_LIMIT_S 3600
#ifdef __SANITIZE_ADDRESS__
#define MEMORY_LIMIT RLIM_INFINITY
#else
#define MEMORY_LIMIT (4 * GIB)
#endif

static const int allowed_calls[] = {
    SCMP_SYS(read),         SCMP_SYS(write), SCMP_SYS(writev), SCMP_SYS(pwrite64),
    SCMP_SYS(lseek),        SCMP_SYS(close), SCMP_SYS(fstat),  SCMP_SYS(newfstatat),
    SCMP_SYS(fallocate),    SCMP_SYS(brk),   SCMP_SYS(munmap), SCMP_SYS(mremap),
    SCMP_SYS(madvise),      SCMP_SYS(futex), SCMP_SYS(exit),   SCMP_SYS(exit_group),
    SCMP_SYS(rt_sigreturn),
#ifdef __SANITIZE_ADDRESS__
    SCMP_SYS(sigaltstack),
#endif
};

/* Other calls fail, since libraries try some and do without. */
static int filter_calls(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int result = filter ? seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 1,
                                           SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0))
                        : -ENOMEM;

    for (size_t i = 0; result == 0 && i < COUNT_OF(allowed_calls); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed_calls[i], 0);
    result = result ? result : seccomp_load(filter);
    seccomp_release(filter);
    return result;
}

static int confine(struct error *err)
{
    /* OpenSSL reads its settings at its first use. */
    (void)EVP_Digest("", 0, (uint8_t[EVP_MAX_MD_SIZE]){0}, NULL, EVP_sha256(), NULL);
    if ((geteuid() == 0 && (setgroups(0, NULL) < 0 || setresgid(NOBODY, NOBODY, NOBODY) < 0 ||
                            setresuid(NOBODY, NOBODY, NOBODY) < 0)) ||
        prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ||
        setrlimit(RLIMIT_DATA, &(struct rlimit){MEMORY_LIMIT, MEMORY_LIMIT}) < 0 ||
        setrlimit(RLIMIT_CPU, &(struct rlimit){CPU_LIMIT_S, CPU_LIMIT_S}) < 0)
        return error_set(err, errno, "confine the packer");

    int result = filter_calls();
    return result < 0 ? error_set(err, result, "install the packer's seccomp filter") : 0;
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

    /* Nothing is freed, and no handler that runs at an exit could do its work. */
    _exit(failed && io_write_all(STDOUT_FILENO, bytes_of(&err, sizeof(err)), FOREVER) <= 0);
}
