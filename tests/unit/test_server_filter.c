/* What berth-server can and cannot do under its seccomp filter. The checks run in a child, whose
 * exit code is the number of the first that failed. */
#include <dlfcn.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <pwd.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "lib/base/io.h"
#include "lib/base/spawning.h"
#include "server/confine.h"
#include "unit.h"

static int status_under_filter(int (*run)(void))
{
    struct error err;
    pid_t child = fork();

    if (child == 0)
        _exit(server_filter_calls(&err) < 0 ? 100 : run());
    return spawn_wait(child);
}

static int use_the_libraries(void)
{
    struct addrinfo *addresses;
    struct ifaddrs *interfaces;

    if (getaddrinfo("localhost", "5432", NULL, &addresses) != 0)
        return 1;
    freeaddrinfo(addresses);
    if (getifaddrs(&interfaces) < 0)
        return 2;
    freeifaddrs(interfaces);
    if (!getpwuid(0))
        return 3;
    /* NSS and Kerberos load their modules in this way. */
    return dlopen("libsqlite3.so.0", RTLD_NOW) ? 0 : 4;
}

static void names_resolve_and_modules_load(void **state)
{
    assert_int_equal(status_under_filter(use_the_libraries), 0);
}

static bool is_refused(long result)
{
    return result < 0 && errno == ENOSYS;
}

static int leave_the_list(void)
{
    auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const bool refusals[] = {
        is_refused(syscall(SYS_fork)),
        is_refused(syscall(SYS_clone, SIGCHLD, NULL, NULL, NULL, 0)),
        is_refused(execl("/bin/false", "false", NULL)),
        is_refused(kill(getppid(), 0)),
        is_refused(syscall(SYS_tgkill, getppid(), getppid(), 0)),
        is_refused(syscall(SYS_unshare, 0)),
        is_refused(listen(fd, 1)),
        is_refused((long)mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
        socket(AF_PACKET, SOCK_RAW, 0) < 0 && errno == EAFNOSUPPORT,
    };

    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        if (!refusals[i])
            return (int)i + 1;
    }
    return 0;
}

static void no_process_starts_and_none_is_signalled(void **state)
{
    assert_int_equal(status_under_filter(leave_the_list), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_resolve_and_modules_load),
        cmocka_unit_test(no_process_starts_and_none_is_signalled),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
