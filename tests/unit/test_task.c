/* What root makes of the report of a child that may have been taken over. */
#include <limits.h>
#include <signal.h>

#include "lib/task/task.h"
#include "unit.h"

static bool pass_through_pipe(const struct task_report *sent, size_t size, int status,
                              struct task_report *ret)
{
    int ends[2];

    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    auto_fd int reading = ends[0];
    assert_int_equal(write(ends[1], sent, size), size);
    close_fd(&ends[1]);
    return task_read_report(&(struct task_process){.report = reading}, status, "api", ret);
}

static void a_reported_error_has_an_errno_and_terminated_texts(void **state)
{
    static const int codes[][2] = {{EBUSY, EBUSY}, {0, EIO}, {-1, EIO}, {INT_MIN, EIO}};
    struct task_report sent, got;

    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        memset(&sent, 'x', sizeof(sent));
        sent.result = -1;
        sent.error.code = codes[i][0];
        assert_true(pass_through_pipe(&sent, sizeof(sent), 0, &got));
        assert_int_equal(got.error.code, codes[i][1]);
        assert_int_equal(strlen(got.error.reason), sizeof(got.error.reason) - 1);
        assert_int_equal(strlen(got.error.text), sizeof(got.error.text) - 1);
    }
}

static void a_cut_report_or_a_crash_after_success_is_a_failure(void **state)
{
    struct task_report sent = {0}, got;

    assert_false(pass_through_pipe(&sent, sizeof(sent) - 1, 0, &got));
    assert_string_equal(got.error.text, "the api exited with code 0");
    assert_false(pass_through_pipe(&sent, sizeof(sent), SIGKILL, &got));
    assert_string_equal(got.error.text, "the api died of signal 9");
    assert_int_equal(got.result, -EIO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reported_error_has_an_errno_and_terminated_texts),
        cmocka_unit_test(a_cut_report_or_a_crash_after_success_is_a_failure),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
