/* The started program's side of a task. */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "lib/base/log.h"
#include "lib/base/sanitizer.h"
#include "lib/launch/privilege.h"
#include "lib/task/descriptors.h"
#include "lib/task/task.h"

#define INPUT_LIMIT (16 * MIB)

static int die_with_parent(const struct task *task, struct error *err)
{
    if (privilege_die_with_parent(err) < 0)
        return error_pass(err);
    if (getppid() != task->request.parent)
        _exit(EXIT_FAILURE);
    return 0;
}

static int read_and_close(int fd, struct buffer *into, struct error *err)
{
    int result = io_read_to_end(fd, INPUT_LIMIT, into);

    close_fd(&fd);
    return result < 0 ? error_set(err, result, "read the task") : 0;
}

static int take_task(struct task *task, struct error *err)
{
    auto_buffer struct buffer request = {0};
    auto_buffer struct buffer settings = {0};

    (void)close(TASK_FD_PROGRAM);
    if (close_range(TASK_FD_REQUEST, TASK_FD_END - 1, CLOSE_RANGE_CLOEXEC) < 0)
        return error_set(err, errno, "take the task's descriptors");
    if (read_and_close(TASK_FD_REQUEST, &request, err) < 0 ||
        read_and_close(TASK_FD_SETTINGS, &settings, err) < 0 ||
        task_request_decode(buffer_bytes(&request), &task->config.arena, &task->request, err) < 0 ||
        config_import(&task->config, buffer_bytes(&settings), err) < 0)
        return error_pass(err);
    config_apply_log_format(&task->config);
    return die_with_parent(task, err);
}

int task_main(int argc, char **argv, int (*run)(const struct task *task, struct error *err))
{
    /* It is never freed, since threads that the task leaves behind may use it until the exit. */
    static struct task task = {.home = TASK_FD_HOME,
                               .listener = TASK_FD_LISTENER,
                               .ready = TASK_FD_READY,
                               .control_dir = TASK_FD_CONTROL_DIR,
                               .socket_dir = TASK_FD_SOCKET_DIR};
    struct task_report report = {0};

    if (argc != 2 || !text_equal(argv[1], TASK_ARGUMENT) || fcntl(TASK_FD_END - 1, F_GETFD) < 0) {
        log_error("berth starts this program by itself; see berth --help");
        return EXIT_FAILURE;
    }
    /* The kernel has named the process after the descriptor from which it was started. */
    (void)prctl(PR_SET_NAME, argv[0]);
    (void)signal(SIGPIPE, SIG_IGN);
    task.config = config_defaults();
    report.result = take_task(&task, &report.error);
    if (report.result >= 0)
        report.result = run(&task, &report.error);
    if (io_write_all(TASK_FD_REPORT, bytes_of(&report, sizeof(report)), 0) < 0 && report.result < 0)
        log_error("%s", report.error.text);
    /* A task that failed may have left threads at work, so no library is shut down under them. */
    if (report.result < 0)
        _exit(EXIT_FAILURE);
    return EXIT_SUCCESS;
}

void task_set_name(const char *name)
{
    char title[16];

    (void)snprintf(title, sizeof(title), "berth-%s", name);
    (void)prctl(PR_SET_NAME, title);
    log_set_name(name);
}

int task_drop_privileges(const struct task *task, uid_t account, struct error *err)
{
    if (chdir("/") < 0)
        return error_set(err, errno, "leave the working folder");
    if (privilege_drop(account, err) < 0)
        return error_pass(err);
    /* The leak check traces its own process, which a change of user forbids. */
    if (WITH_ADDRESS_SANITIZER)
        (void)prctl(PR_SET_DUMPABLE, 1);
    return die_with_parent(task, err);
}
