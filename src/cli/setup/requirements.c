#include "cli/setup/requirements.h"

#include <pwd.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>

#include "lib/base/program.h"
#include "lib/netns/namespace.h"

#define KEYRING "/usr/share/keyrings/debian-archive-keyring.gpg"
#define APPARMOR_RULE "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"

void finding_add(struct findings *findings, const char *check, enum doctor_verdict verdict,
                 const char *mend, const char *format, ...)
{
    char detail[1024];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(detail, sizeof(detail), format, arguments);
    va_end(arguments);
    struct arena *arena = &findings->arena;
    LIST_ADD(arena, &findings->list,
             {arena_text(arena, check), verdict, arena_text(arena, detail),
              arena_text(arena, verdict == VERDICT_OK ? NULL : mend)});
}

/* what is a program on PATH, or a file's full path. */
static void check_package(struct findings *findings, const char *package, const char *what,
                          enum doctor_verdict lacking)
{
    const char *const query[] = {"dpkg-query", "--show", "--showformat=${Version}", package, NULL};
    auto_free char *path = what[0] == '/' ? text_copy(what) : program_find(what);
    auto_free char *mend = text_format("sudo apt-get install %s", package);
    auto_buffer struct buffer version = {0};
    struct error ignored;

    if (!path || access(path, F_OK) < 0)
        finding_add(findings, package, lacking, mend, "%s is missing", what);
    else if (program_run(AT_FDCWD, query, &version, &ignored) == 0 && version.len)
        finding_add(findings, package, VERDICT_OK, NULL, "version %s", buffer_text(&version));
    else
        finding_add(findings, package, VERDICT_OK, NULL, "%s", path);
}

/* Tries, in a child, what every sandbox needs. Returns 0 or an errno. */
static int try_namespaces(void)
{
    int status;
    pid_t child = fork();

    if (child == 0) {
        /* Under AppArmor's rule the first call succeeds, but grants no capability. */
        bool works = (geteuid() == 0 || unshare(CLONE_NEWUSER) == 0) &&
                     unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID) == 0;
        _exit(works ? 0 : errno);
    }
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

static const char *namespace_mend(void)
{
    auto_buffer struct buffer rule = {0};
    struct error ignored;

    if (geteuid() == 0)
        return "run berth on the host itself, or in a container with CAP_SYS_ADMIN and "
               "CAP_NET_ADMIN";
    if (file_read(AT_FDCWD, APPARMOR_RULE, KIB, &rule, &ignored) == 0 &&
        buffer_text(&rule)[0] == '1')
        return "AppArmor restricts user namespaces: run berth as root, or sudo sysctl "
               "kernel.apparmor_restrict_unprivileged_userns=0";
    return "run berth as root, or outside any chroot with user namespaces allowed: sudo sysctl "
           "user.max_user_namespaces=15000 kernel.unprivileged_userns_clone=1";
}

static bool check_namespaces(struct findings *findings)
{
    int failure = try_namespaces();

    if (failure)
        finding_add(findings, "namespaces", VERDICT_PROBLEM, namespace_mend(),
                    "namespaces cannot be made: %s", strerror(failure));
    else
        finding_add(findings, "namespaces", VERDICT_OK, NULL, "%s",
                    geteuid() == 0 ? "made as root" : "made inside a user namespace");
    return !failure;
}

static bool check_tun(struct findings *findings)
{
    auto_fd int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);

    if (fd >= 0)
        finding_add(findings, "tun", VERDICT_OK, NULL, "/dev/net/tun opens");
    else
        finding_add(findings, "tun", VERDICT_PROBLEM,
                    errno == EACCES ? "sudo chmod 0666 /dev/net/tun"
                                    : "sudo modprobe tun; in a container, pass the device in",
                    "/dev/net/tun does not open: %s", strerror(errno));
    return fd >= 0;
}

/* Makes what each sandbox gets, in a namespace that ends at once. */
static void check_redirect(struct findings *findings)
{
    struct namespaces namespaces;
    struct error err;

    if (network_make_namespaces(&namespaces, &err) < 0) {
        finding_add(findings, "redirect", VERDICT_PROBLEM,
                    "sudo modprobe -a nf_tables nft_chain_nat nft_redir",
                    "a sandbox's network cannot be made: %s", err.text);
        return;
    }
    close_fd(&namespaces.net);
    close_fd(&namespaces.user);
    finding_add(findings, "redirect", VERDICT_OK, NULL, "the kernel takes nftables NAT rules");
}

void requirements_to_run(struct findings *findings)
{
    bool has_namespaces = check_namespaces(findings);

    if (check_tun(findings) && has_namespaces)
        check_redirect(findings);
    check_package(findings, "e2fsprogs", "mke2fs", VERDICT_PROBLEM);
}

/* Without root, the image's accounts need ids of their own on the host. */
static void check_subordinate_ids(struct findings *findings, enum doctor_verdict lacking)
{
    const char *const argv[] = {"unshare", "--map-root-user", "--map-auto", "true", NULL};
    const struct passwd *account = getpwuid(geteuid());
    auto_free char *mend = text_format(
        "sudo usermod --add-subuids 1000000-1065535 --add-subgids 1000000-1065535 %s, with a range "
        "that /etc/subuid does not list yet",
        account ? account->pw_name : "USER");
    struct error err;

    if (try_namespaces() != 0)
        return;
    if (program_run(AT_FDCWD, argv, NULL, &err) == 0)
        finding_add(findings, "subordinate_ids", VERDICT_OK, NULL, "this account has a range");
    else
        finding_add(findings, "subordinate_ids", lacking, mend, "%.*s",
                    (int)strcspn(err.text, "\n"), err.text);
}

void requirements_to_build(struct findings *findings, enum doctor_verdict lacking)
{
    check_package(findings, "mmdebstrap", "mmdebstrap", lacking);
    check_package(findings, "debian-archive-keyring", KEYRING, lacking);
    check_package(findings, "erofs-utils", "mkfs.erofs", lacking);
    check_package(findings, "kmod", "depmod", lacking);
    check_package(findings, "xz-utils", "xz", lacking);
    check_package(findings, "mount", "mount", lacking);
    if (geteuid() != 0) {
        check_package(findings, "uidmap", "newuidmap", lacking);
        check_subordinate_ids(findings, lacking);
    }
}

int requirements_check_setup(struct error *err)
{
    auto_findings struct findings findings = {0};

    (void)check_namespaces(&findings);
    requirements_to_build(&findings, VERDICT_PROBLEM);
    FOR_EACH (finding, findings.list) {
        if (finding->status == VERDICT_PROBLEM)
            return error_say(err, ENOPKG, "%s. To mend it: %s", finding->detail,
                             finding->mend ? finding->mend : "");
    }
    return 0;
}
