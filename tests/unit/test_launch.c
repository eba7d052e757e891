/* Starting a program, giving up privileges, and seccomp filters. What cannot be undone runs in a
 * child, whose exit code is the number of the first check that failed. */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/base/file.h"
#include "lib/base/sanitizer.h"
#include "lib/base/spawning.h"
#include "lib/base/thread.h"
#include "lib/launch/privilege.h"
#include "lib/launch/syscall_filter.h"
#include "unit.h"

#define CHECK(number, condition)                                                                   \
    do {                                                                                           \
        if (!(condition))                                                                          \
            _exit(number);                                                                         \
    } while (0)

static int status_of(void (*run)(void))
{
    pid_t child = fork();

    if (child == 0) {
        (void)signal(SIGSYS, SIG_DFL);
        run();
        _exit(0);
    }
    return spawn_wait(child);
}

static int file_with(const char *text)
{
    int fd = memfd_create("test", MFD_CLOEXEC);

    return pwrite(fd, text, strlen(text), 0) < 0 ? -1 : fd;
}

static void swap_descriptors(void)
{
    const char *argv[] = {"sh", "-c", "cat <&3; cat <&4; cat; ! true <&5 && ! true <&6 && pwd",
                          NULL};
    int three = fcntl(file_with("three "), F_DUPFD, 20);
    int four = fcntl(file_with("four "), F_DUPFD, 20);
    int output = fcntl(file_with(""), F_DUPFD, 20);
    int root = fcntl(open("/", O_RDONLY), F_DUPFD, 20);
    char got[32] = "";

    CHECK(1, dup3(three, 4, O_CLOEXEC) == 4 && dup3(four, 3, O_CLOEXEC) == 3);
    CHECK(2, dup2(output, 5) == 5 && dup2(output, 6) == 6);
    pid_t child = spawn_program(&(struct spawn_plan){
        "/bin/sh", argv, SPAWN_FDS(SPAWN_NULL, 6, SPAWN_NULL, 4, 3, SPAWN_CLOSED), .dir = &root});
    CHECK(3, child > 0 && spawn_wait(child) == 0);
    CHECK(4, pread(output, got, sizeof(got) - 1, 0) > 0 && text_equal(got, "three four /\n"));
}

static void a_child_gets_the_mapped_descriptors_and_no_others(void **state)
{
    assert_int_equal(status_of(swap_descriptors), 0);
}

static void a_missing_program_is_an_errno(void **state)
{
    assert_int_equal(
        spawn_program(&(struct spawn_plan){"/no/such", (const char *[]){"such", NULL}}), -ENOENT);
}

static void drop_privileges(void)
{
    auto_buffer struct buffer status = {0};
    uid_t id = geteuid() == 0 ? 61234 : geteuid();
    struct error err;

    CHECK(1, privilege_drop(61234, &err) == 0);
    CHECK(2, geteuid() == id || geteuid() == NOBODY_ID);
    CHECK(3, setuid(0) < 0 && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1);
    CHECK(4, file_read(AT_FDCWD, "/proc/self/status", MIB, &status, &err) == 0);
    CHECK(5, strstr(buffer_text(&status), "CapPrm:\t0000000000000000"));
}

static void privileges_do_not_come_back(void **state)
{
    assert_int_equal(status_of(drop_privileges), 0);
}

static const struct syscall_rule rules[] = {
    ALLOW_MEMORY,
    ALLOW_THREADS,
    ALLOW_EXIT,
    ALLOW_IF(socketpair, ARG_IS(0, AF_UNIX), ARG_LACKS(1, SOCK_NONBLOCK)),
    REFUSE_IF(socketpair, EDOM, ARG_IS(0, AF_UNIX)),
    ALLOW_IF(getcwd, ARG_IS_NULL(0)),
    REFUSE(openat, EACCES),
};

static void *try_to_open(void *barrier)
{
    pthread_barrier_wait(barrier);
    return open("/", O_RDONLY) < 0 && errno == EACCES ? barrier : NULL;
}

static void make_calls(void)
{
    pthread_barrier_t installed;
    pthread_t earlier, later;
    void *was_refused;
    struct error err;
    int ends[2];

    pthread_barrier_init(&installed, NULL, 3);
    CHECK(1, thread_start(try_to_open, &installed, &earlier) == 0);
    CHECK(2, syscall_filter_install(SYSCALL_FILTER(rules, EXDEV), &err) == 0);
    CHECK(3, thread_start(try_to_open, &installed, &later) == 0);
    pthread_barrier_wait(&installed);
    CHECK(4, pthread_join(earlier, &was_refused) == 0 && was_refused);
    CHECK(5, pthread_join(later, &was_refused) == 0 && was_refused);
    CHECK(6, socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    CHECK(7, socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0 && errno == EDOM);
    CHECK(8, socketpair(AF_INET, SOCK_STREAM, 0, ends) < 0 && errno == EXDEV);
    CHECK(9, syscall(SYS_getcwd, NULL, 0L) < 0 && errno != EXDEV);
    CHECK(10, syscall(SYS_getcwd, 1L << 32, 0L) < 0 && errno == EXDEV);
    CHECK(11, syscall(SYS_getcwd, 1L, 0L) < 0 && errno == EXDEV);
    CHECK(12, mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
    CHECK(13, syscall(SYS_fork) < 0 && errno == EXDEV);
}

static void the_first_matching_rule_decides_in_every_thread(void **state)
{
    assert_int_equal(status_of(make_calls), 0);
}

static void make_an_unlisted_call(void)
{
    struct error err;

    CHECK(1, privilege_forbid_tracing(&err) == 0);
    CHECK(2, syscall_filter_install(SYSCALL_FILTER(rules, OTHERS_KILL), &err) == 0);
    CHECK(3, socket(AF_UNIX, SOCK_STREAM, 0) < 0 && errno == EPERM);
}

static void an_unlisted_call_can_end_the_process(void **state)
{
    assert_int_equal(status_of(make_an_unlisted_call), WITH_SANITIZER ? 0 : SIGSYS);
}

static void a_rule_that_cannot_match_is_refused(void **state)
{
    static const struct syscall_rule unsound[] = {ALLOW_IF(read, ARG_MASKED(0, 1, 2))};
    static struct syscall_program program;
    struct error err;

    assert_int_equal(syscall_filter_compile(SYSCALL_FILTER(unsound, EPERM), &program, &err),
                     -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_gets_the_mapped_descriptors_and_no_others),
        cmocka_unit_test(a_missing_program_is_an_errno),
        cmocka_unit_test(privileges_do_not_come_back),
        cmocka_unit_test(the_first_matching_rule_decides_in_every_thread),
        cmocka_unit_test(an_unlisted_call_can_end_the_process),
        cmocka_unit_test(a_rule_that_cannot_match_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
