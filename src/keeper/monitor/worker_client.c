#include "keeper/monitor/worker_client.h"

#include <stdio.h>
#include <sys/eventfd.h>

#include "lib/vmm/jail.h"

#define CONSOLE_PIPE VM_FOLDER "/console.pipe"
#define CONSOLE_LOG VM_FOLDER "/console.log"
#define OLDER_CONSOLE_LOG CONSOLE_LOG ".1"

static int open_console_log(const struct worker *worker, int *ret_fd, struct error *err)
{
    *ret_fd = openat(worker->dir, CONSOLE_LOG, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    return *ret_fd < 0 ? error_set(err, errno, "open " CONSOLE_LOG) : 0;
}

static int serve_request(void *context, const struct keeper_request *request, int *ret_fd,
                         struct error *err)
{
    struct worker *worker = context;

    switch (request->kind) {
    case REQUEST_NOTE_LINK_TROUBLE:
        (void)eventfd_write(worker->troubles, 1);
        return 0;
    case REQUEST_NOTE_HALT:
        (void)eventfd_write(worker->halts, 1);
        return 0;
    case REQUEST_NOTE_FILESYSTEM_FAILURE:
        worker->has_seen_filesystem_failure = true;
        return 0;
    case REQUEST_NOTE_STALL:
        worker->stalled_after = request->resume_number;
        return 0;
    case REQUEST_TURN_CONSOLE_LOG:
        (void)renameat(worker->dir, CONSOLE_LOG, worker->dir, OLDER_CONSOLE_LOG);
        return open_console_log(worker, ret_fd, err);
    case REQUEST_OPEN_CONSOLE_LOG:
        return open_console_log(worker, ret_fd, err);
    default:
        return error_say(err, EPERM, "a worker may not make that request");
    }
}

int console_open_writer(int dir, int access, struct error *err)
{
    int fd = openat(dir, CONSOLE_PIPE, access | O_NONBLOCK | O_CLOEXEC);

    return fd < 0 ? error_set(err, errno, "open " CONSOLE_PIPE) : fd;
}

int worker_start(int dir, const struct cgroup_entry *cgroup, struct worker **ret, struct error *err)
{
    if (mkfifoat(dir, CONSOLE_PIPE, 0600) < 0 && errno != EEXIST)
        return error_set(err, errno, "create " CONSOLE_PIPE);

    /* The worker has it open for writing too, so that the pipe never reports an end. */
    auto_fd int console = console_open_writer(dir, O_RDWR, err);
    if (console < 0)
        return error_pass(err);
    auto_fd int troubles = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    auto_fd int halts = troubles < 0 ? -1 : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (halts < 0)
        return error_set(err, errno, "create an eventfd");

    auto_free struct worker *worker = alloc_zeroed(sizeof(*worker));
    *worker =
        (struct worker){.dir = dir, .troubles = troubles, .halts = halts, .stalled_after = -1};
    struct child_plan plan = {"berth-worker", CHILD_WORKER,  dir,   cgroup,
                              console,        serve_request, worker};
    if (child_start(&plan, &worker->child, err) < 0)
        return error_pass(err);
    take_fd(&troubles);
    take_fd(&halts);
    *ret = take_pointer(worker);
    return 0;
}

int worker_do(struct worker *worker, struct keeper_command command, struct error *err)
{
    return child_call(worker->child, command, NO_FDS, NULL, err);
}

int worker_begin_guest_call(struct worker *worker, uint16_t operation, struct bytes fields,
                            int timeout_ms, struct error *err)
{
    struct keeper_command command = {COMMAND_CALL_GUEST, .timeout_ms = timeout_ms,
                                     .operation = operation};
    auto_fd int file = memory_file_new(fields);

    return file < 0 ? error_set(err, file, "call the guest")
                    : child_begin(worker->child, command, FD_LIST(file), err);
}

int worker_call_guest(struct worker *worker, uint16_t operation, struct bytes fields,
                      int timeout_ms, struct error *err)
{
    auto_fd int pending = worker_begin_guest_call(worker, operation, fields, timeout_ms, err);

    return pending < 0 ? pending : child_await(worker->child, pending, timeout_ms, NULL, err);
}

int worker_check_link(struct worker *worker, struct error *err)
{
    eventfd_t count;

    if (eventfd_read(worker->troubles, &count) < 0)
        return 0;
    return worker_do(worker, (struct keeper_command){COMMAND_CHECK_LINK}, err);
}
