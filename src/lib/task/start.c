/* The caller's side of a task. */
#include <sys/mman.h>
#include <sys/wait.h>

#include "lib/base/program.h"
#include "lib/base/spawning.h"
#include "lib/task/descriptors.h"
#include "lib/task/task.h"

int task_program_open(const char *name, struct task_program *ret, struct error *err)
{
    auto_free char *path = NULL;

    if (program_find_own(name, &path, err) < 0)
        return error_pass(err);

    int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return error_set(err, errno, "open %s", path);
    *ret = (struct task_program){name, fd};
    return 0;
}

/* Returns a descriptor or a negative errno. */
static int file_in_memory(struct bytes content)
{
    auto_fd int fd = memfd_create("task", MFD_CLOEXEC);
    int result = fd < 0 ? -errno : io_write_at(fd, content, 0);

    return result < 0 ? result : take_fd(&fd);
}

static int or_null(const int *fd)
{
    return fd ? *fd : SPAWN_NULL;
}

int task_start(const struct task_program *program, const struct config *config,
               struct task_request request, struct task_resources resources,
               struct task_process *ret, struct error *err)
{
    auto_buffer struct buffer request_text = {0};
    auto_buffer struct buffer settings_text = {0};
    int ends[2];

    request.parent = getpid();
    task_request_encode(&request, &request_text);
    config_export(config, &settings_text);

    auto_fd int request_fd = file_in_memory(buffer_bytes(&request_text));
    auto_fd int settings_fd = file_in_memory(buffer_bytes(&settings_text));
    if (request_fd < 0 || settings_fd < 0)
        return error_set(err, request_fd < 0 ? request_fd : settings_fd, "start %s", program->name);
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_set(err, errno, "start %s", program->name);

    auto_fd int reading = ends[0];
    auto_fd int writing = ends[1];
    auto_free char *path = text_format("/proc/self/fd/%d", TASK_FD_PROGRAM);
    const int fds[TASK_FD_END] = {
        STDIN_FILENO,
        STDOUT_FILENO,
        STDERR_FILENO,
        [TASK_FD_PROGRAM] = program->fd,
        [TASK_FD_REQUEST] = request_fd,
        [TASK_FD_SETTINGS] = settings_fd,
        [TASK_FD_REPORT] = writing,
        [TASK_FD_HOME] = or_null(resources.home),
        [TASK_FD_CLAIM] = or_null(resources.claim),
        [TASK_FD_LISTENER] = or_null(resources.listener),
        [TASK_FD_READY] = or_null(resources.ready),
        [TASK_FD_CONTROL_DIR] = or_null(resources.control_dir),
        [TASK_FD_SOCKET_DIR] = or_null(resources.socket_dir),
    };
    const char *const argv[] = {program->name, TASK_ARGUMENT, NULL};
    pid_t pid =
        spawn_program(&(struct spawn_plan){path, argv, .fds = fds, .fd_count = TASK_FD_END});
    if (pid < 0)
        return error_set(err, pid, "start %s", program->name);
    *ret = (struct task_process){pid, take_fd(&reading)};
    return 0;
}

bool task_read_report(const struct task_process *process, int status, const char *name,
                      struct task_report *ret)
{
    struct error *error = &ret->error;

    if (read(process->report, ret, sizeof(*ret)) == sizeof(*ret) &&
        (ret->result < 0 || status <= 0)) {
        /* The child may have less privilege than its caller, so nothing here is taken on trust. */
        if (error->code <= 0)
            error->code = EIO;
        error->reason[sizeof(error->reason) - 1] = '\0';
        error->text[sizeof(error->text) - 1] = '\0';
        return true;
    }
    ret->result =
        WIFSIGNALED(status)
            ? error_say(error, EIO, "the %s died of signal %d", name, WTERMSIG(status))
            : error_say(error, EIO, "the %s exited with code %d", name, WEXITSTATUS(status));
    return false;
}

int task_run(const char *program, const struct config *config, struct task_request request,
             struct task_resources resources, struct error *err)
{
    auto_free char *name = text_format("program %s", program);
    struct task_program opened = {0};
    struct task_process process = {0};
    struct task_report report = {0};

    if (task_program_open(program, &opened, err) < 0)
        return error_pass(err);

    int started = task_start(&opened, config, request, resources, &process, err);
    close_fd(&opened.fd);
    if (started < 0)
        return started;
    (void)task_read_report(&process, spawn_wait(process.pid), name, &report);
    close_fd(&process.report);
    if (report.result >= 0)
        return report.result;
    *err = report.error;
    return error_pass(err);
}
