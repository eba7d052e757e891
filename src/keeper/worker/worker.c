#include "keeper/worker/worker.h"

#include <poll.h>

#include "keeper/worker/console.h"
#include "keeper/worker/firecracker_session.h"
#include "keeper/worker/guest_calls.h"
#include "keeper/worker/qemu_session.h"
#include "lib/base/thread.h"
#include "protocol/link/fields.h"
#include "protocol/link/system_ops.h"

#define QUOTED_LOG 400
/* The link stays in trouble until the monitor has it mended, and is reported again this often. */
#define TROUBLE_REST_MS 50

static struct {
    int dir;
    struct link *link;
    struct console *console;
    struct processes *_Atomic processes;
    int (*_Atomic run_vmm_command)(struct command *command, struct error *err);
} worker;

static void *report_link_trouble(void *unused)
{
    for (;;) {
        if (io_wait(link_trouble_fd(worker.link), POLLIN, FOREVER) > 0)
            monitor_tell(REQUEST_NOTE_LINK_TROUBLE);
        clock_sleep_ms(TROUBLE_REST_MS);
    }
    return NULL;
}

static int call_guest(struct command *command, struct error *err)
{
    int timeout_ms = command->given.timeout_ms;
    int64_t deadline = deadline_after(timeout_ms);
    auto_buffer struct buffer fields = {0};
    auto_stream struct stream *stream = NULL;

    if (command_read_file(command, &fields, err) < 0 ||
        link_open_within(worker.link, command->given.operation, buffer_bytes(&fields), timeout_ms,
                         &stream, err) < 0)
        return error_pass(err);

    int result = stream_receive(stream, &fields, deadline_left(deadline), err);
    return result == -ETIMEDOUT
               ? error_say(err, ETIMEDOUT, "no answer came in %d s", timeout_ms / 1000)
               : result;
}

static int report_guest_usage(struct command *command, struct error *err)
{
    struct keeper_result *result = &command->reply.result;
    auto_buffer struct buffer reply = {0};

    if (link_call(worker.link, LINK_USAGE, bytes_of(NULL, 0), &reply, command->given.timeout_ms,
                  err) < 0)
        return error_pass(err);

    struct bytes usage = buffer_bytes(&reply);
    result->tasks = fields_integer(usage, USAGE_TASKS, 0);
    result->task_limit = fields_integer(usage, USAGE_TASK_LIMIT, 0);
    result->memory_bytes = fields_integer(usage, USAGE_MEMORY_BYTES, 0);
    result->cache_bytes = fields_integer(usage, USAGE_CACHE_BYTES, 0);
    result->disk_bytes = fields_integer(usage, USAGE_DISK_BYTES, 0);
    result->disk_limit = fields_integer(usage, USAGE_DISK_LIMIT, 0);
    return 0;
}

static int start_processes(const struct keeper_command *given, struct error *err)
{
    struct processes *processes = NULL;

    if (processes_start(worker.dir, worker.link, given->history, given->output, &processes, err) <
        0)
        return error_pass(err);
    worker.processes = processes;
    return 0;
}

static int report_activity(struct keeper_result *into)
{
    into->running_commands = processes_running(worker.processes);
    into->last_command_activity_ms = processes_last_activity(worker.processes);
    guest_calls_report(into);
    return 0;
}

static int quote_console(struct keeper_reply *into)
{
    auto_buffer struct buffer tail = {0};

    console_tail(worker.console, QUOTED_LOG, &tail);
    text_set(into->text, sizeof(into->text), buffer_text(&tail));
    return 0;
}

static int finish(void)
{
    struct error why;

    (void)error_refuse(&why, EBUSY, REASON_SANDBOX_NOT_RUNNING, "the sandbox is no longer running");
    link_fail(worker.link, &why);
    if (worker.processes)
        processes_finish(worker.processes);
    return 0;
}

static int run(struct command *command, struct error *err)
{
    const struct keeper_command *given = &command->given;

    switch (given->kind) {
    case COMMAND_ATTACH_QEMU:
        worker.run_vmm_command = qemu_session_run;
        return qemu_session_run(command, err);
    case COMMAND_ATTACH_FIRECRACKER:
        worker.run_vmm_command = firecracker_session_run;
        return firecracker_session_run(command, err);
    case COMMAND_CONNECT_LINK:
        return link_connect(worker.link, command_take_fd(command, 0), given->timeout_ms, err);
    case COMMAND_DISCONNECT_LINK:
        link_disconnect(worker.link);
        return 0;
    case COMMAND_CHECK_LINK:
        return link_trouble(worker.link, err);
    case COMMAND_CALL_GUEST:
        return call_guest(command, err);
    case COMMAND_START_PROCESSES:
        return start_processes(given, err);
    case COMMAND_WARM_UP:
        return processes_warm_up(worker.processes, err);
    case COMMAND_REPORT_ACTIVITY:
        return report_activity(&command->reply.result);
    case COMMAND_REPORT_GUEST_USAGE:
        return report_guest_usage(command, err);
    case COMMAND_QUOTE_CONSOLE:
        return quote_console(&command->reply);
    case COMMAND_SERVE_CALL:
        guest_call_serve(command, worker.link, worker.processes);
        return 0;
    case COMMAND_FINISH:
        return finish();
    default:
        return worker.run_vmm_command ? worker.run_vmm_command(command, err)
                                      : error_say(err, ENOTCONN, "the worker has no VMM");
    }
}

static void *run_and_finish(void *argument)
{
    auto_free struct command *command = argument;
    struct error err;

    command_finish(command, run(command, &err), &err);
    return NULL;
}

static void start_command(struct command *command)
{
    bool is_call = command->given.kind == COMMAND_SERVE_CALL;

    if (is_call)
        guest_call_note_arrival();
    if (thread_start(run_and_finish, command, NULL) == 0)
        return;
    /* A call may last for ever. Anything else has a timeout, and the VM may depend on it. */
    if (!is_call) {
        run_and_finish(command);
        return;
    }
    guest_call_note_end();
    command_finish(command, 0, NULL);
    free(command);
}

void worker_serve(int dir)
{
    struct error err;

    worker.dir = dir;
    worker.link = link_new_host();
    if (console_start(WORKER_FD_CONSOLE, &worker.console, &err) < 0)
        command_fail_all(&err);

    int started = thread_start(report_link_trouble, NULL, NULL);
    if (started < 0) {
        (void)error_set(&err, started, "start a thread");
        command_fail_all(&err);
    }
    for (;;) {
        struct command *command = alloc_zeroed(sizeof(*command));

        while (!command_receive(command, FOREVER))
            continue;
        start_command(command);
    }
}
