#include "keeper/worker/qemu_session.h"

#include <poll.h>

#include "keeper/worker/qmp.h"
#include "lib/base/thread.h"
#include "lib/vmm/qemu_command.h"

/* A rest between looks at the events, so that a flood of them costs little. */
#define EVENT_REST_MS 10

static struct {
    pthread_mutex_t lock;
    struct qmp qmp;
    int64_t resume_number;
    bool has_reported_stall; /* since that resume */
} session = {PTHREAD_MUTEX_INITIALIZER, {.fd = -1}};

static void report_stall_locked(void)
{
    struct error ignored;

    if (!session.qmp.stalled || session.has_reported_stall)
        return;
    session.has_reported_stall = true;
    (void)monitor_ask(&(struct keeper_request){REQUEST_NOTE_STALL, session.resume_number}, NULL,
                      &ignored);
}

static void *follow_events(void *unused)
{
    for (;;) {
        (void)io_wait(session.qmp.fd, POLLIN, FOREVER);
        pthread_mutex_lock(&session.lock);
        qmp_take_events(&session.qmp);
        report_stall_locked();
        pthread_mutex_unlock(&session.lock);
        clock_sleep_ms(EVENT_REST_MS);
    }
    return NULL;
}

static int attach(int connection, struct error *err)
{
    if (qmp_open(&session.qmp, connection, err) < 0)
        return error_pass(err);

    int started = thread_start(follow_events, NULL, NULL);
    return started < 0 ? error_set(err, started, "start a thread") : 0;
}

static int load(struct qmp *qmp, struct error *err)
{
    if (qmp_send(qmp, "migrate-incoming", &(struct qmp_arguments){.uri = QEMU_STATE_URI}, err) ==
            0 &&
        qmp_await_loaded(qmp, err) == 0)
        return 0;
    /* QEMU exits if it cannot load the state. */
    return err->code == ECONNRESET
               ? error_say(err, EBADMSG, "QEMU could not load its state")
               : error_say(err, err->code == EBADMSG ? EPROTO : err->code, "%s", err->text);
}

static int ask_state(struct qmp *qmp, struct keeper_result *ret, struct error *err)
{
    struct qmp_details state = {0};

    if (qmp_call(qmp, "query-status", NULL, &state, err) < 0)
        return error_pass(err);
    if (text_equal(state.status, "inmigrate"))
        return error_say(err, ESRCH, "its restore was cut short");
    ret->is_paused = !state.running;
    return 0;
}

static int limit(struct qmp *qmp, const struct vmm_rates *rates, struct error *err)
{
    _Static_assert(DRIVE_DISK == 1, "the disk's id is spelled out below");
    struct optional_integer none = some_integer(0);
    struct qmp_arguments throttle = {.id = "blk1",
                                     .bps = some_integer(rates->disk_bytes),
                                     .iops = some_integer(rates->disk_operations),
                                     .bps_rd = none,
                                     .bps_wr = none,
                                     .iops_rd = none,
                                     .iops_wr = none};

    /* QEMU's snapshots hold no limits. */
    if (!rates->disk_bytes && !rates->disk_operations)
        return 0;
    return qmp_call(qmp, "block_set_io_throttle", &throttle, NULL, err);
}

static int resume(struct qmp *qmp, int64_t number, struct error *err)
{
    /* Events from before now are about writes that this repeats. */
    qmp_take_events(qmp);
    qmp->stalled = session.has_reported_stall = false;
    session.resume_number = number;
    return qmp_call(qmp, "cont", NULL, NULL, err);
}

/* QEMU answers only once the monitor has copied the memory and read the pipe. That takes as long as
 * it takes, so this waits until the monitor gives up. */
static int save_devices(struct qmp *qmp, int reply_socket, struct error *err)
{
    struct qmp_arguments to_pipe = {.filename = QEMU_STATE_PIPE, .live = some_flag(false)};
    int result = -ETIMEDOUT;

    /* Despite its name, this needs no Xen. It is the one command that leaves memory out. */
    if (qmp_send(qmp, "xen-save-devices-state", &to_pipe, err) < 0)
        return error_pass(err);
    while (result == -ETIMEDOUT)
        result = qmp_await_or_readable(qmp, reply_socket, err);
    return result;
}

static int run_locked(struct qmp *qmp, struct command *command, struct error *err)
{
    switch (command->given.kind) {
    case COMMAND_ATTACH_QEMU:
        return attach(command_take_fd(command, 0), err);
    case COMMAND_VMM_LOAD:
        return load(qmp, err);
    case COMMAND_VMM_ASK_STATE:
        return ask_state(qmp, &command->reply.result, err);
    case COMMAND_VMM_LIMIT:
        return limit(qmp, &command->given.rates, err);
    case COMMAND_VMM_PAUSE:
        /* QEMU finishes and flushes every drive's requests as it stops. */
        return qmp_call(qmp, "stop", NULL, NULL, err);
    case COMMAND_VMM_RESUME:
        return resume(qmp, command->given.resume_number, err);
    case COMMAND_VMM_SAVE_DEVICES:
        return save_devices(qmp, command->reply_socket, err);
    default:
        return error_say(err, ENOTSUP, "QEMU has no use for that command");
    }
}

int qemu_session_run(struct command *command, struct error *err)
{
    scoped_lock(&session.lock);
    int result = run_locked(&session.qmp, command, err);

    /* An event may have been read together with the reply, and would wake nobody. */
    qmp_take_events(&session.qmp);
    report_stall_locked();
    return result;
}
