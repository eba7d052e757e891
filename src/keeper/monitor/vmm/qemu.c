/* The QEMU driver. Guest memory is always a private mapping of a read-only file: a snapshot's, or
 * at a boot a blank one. Saving is therefore the same for both. */
#include <poll.h>

#include "keeper/monitor/vmm/driver.h"
#include "keeper/worker/console.h"
#include "keeper/worker/qmp.h"
#include "lib/base/unix_socket.h"
#include "lib/vmm/qemu_command.h"
#include "lib/vmm/qemu_filter.h"
#include "protocol/reasons.h"

#define MONITOR_SOCKET VM_FOLDER "/monitor.sock"
#define LINK_SOCKET VM_FOLDER "/link.sock"
#define STATE_PIPE VM_FOLDER "/state.pipe"
#define BLANK_MEMORY VM_FOLDER "/blank"

#define OVERHEAD_MIB 192
#define STATE_LIMIT (16 * MIB)
#define SMALLEST_PIPE 4096

struct qemu {
    struct qmp monitor;
    int first_link;
};

struct descriptors {
    int fds[QEMU_FD_TAP];
};

static void descriptors_close(struct descriptors *descriptors)
{
    for (size_t i = 0; i < COUNT_OF(descriptors->fds); i++)
        close_fd(&descriptors->fds[i]);
}

static struct qmp *monitor_of(struct vmm *vmm)
{
    return &((struct qemu *)vmm->state)->monitor;
}

static struct qemu *attach_state(struct vmm *vmm)
{
    struct qemu *qemu = vmm->state = alloc_zeroed(sizeof(*qemu));

    qemu->monitor.fd = qemu->first_link = -1;
    return qemu;
}

static int open_file(int dir, const char *path, int access, struct error *err)
{
    int fd = openat(dir, path, access | O_CLOEXEC);

    return fd < 0 ? error_set(err, errno, "open %s", path) : fd;
}

static int open_descriptors(int dir, const struct vmm_spec *spec, const char *state, int *fds,
                            struct error *err)
{
    if ((fds[QEMU_FD_IMAGE] = open_file(dir, spec->image, O_RDONLY, err)) < 0 ||
        (fds[QEMU_FD_DISK] = open_file(dir, spec->disk, O_RDWR, err)) < 0 ||
        (fds[QEMU_FD_MODULES] = open_file(dir, spec->modules, O_RDONLY, err)) < 0 ||
        (fds[QEMU_FD_UNDER] =
             open_file(dir, spec->under ? spec->under : "/dev/null", O_RDONLY, err)) < 0 ||
        (fds[QEMU_FD_CONSOLE] = console_open_writer(dir, O_WRONLY, err)) < 0 ||
        (fds[QEMU_FD_STATE] = open_file(dir, state ? state : "/dev/null", O_RDONLY, err)) < 0 ||
        (fds[QEMU_FD_MONITOR] = unix_listen(dir, MONITOR_SOCKET, err)) < 0 ||
        (fds[QEMU_FD_LINK] = unix_listen(dir, LINK_SOCKET, err)) < 0)
        return error_pass(err);
    for (int slot = 0; slot < GUEST_VOLUME_SLOTS; slot++) {
        const char *volume = spec->volumes[slot];
        int access = volume && slot < GUEST_WRITABLE_SLOTS ? O_RDWR : O_RDONLY;
        fds[QEMU_FD_FIRST_VOLUME + slot] =
            open_file(dir, volume ? volume : "/dev/null", access, err);
        if (fds[QEMU_FD_FIRST_VOLUME + slot] < 0)
            return error_pass(err);
    }
    return mkfifoat(dir, STATE_PIPE, 0600) < 0 ? error_set(err, errno, "create " STATE_PIPE) : 0;
}

/* Boots if state is NULL. */
static int spawn(struct vmm *vmm, const struct vmm_spec *spec, const char *memory,
                 const char *state, struct error *err)
{
    __attribute__((cleanup(descriptors_close))) struct descriptors passed;
    auto_qemu_command struct qemu_command command = {0};
    bool kvm = engine_uses_kvm(spec->engine);
    const struct jail_mount mounts[] = {
        {memory, QEMU_MEMORY},
        {STATE_PIPE, QEMU_STATE_PIPE, .writable = true},
        {state ? NULL : spec->kernel, QEMU_KERNEL},
        {spec->initramfs, QEMU_INITRAMFS},
        {NULL},
    };

    memset(&passed, -1, sizeof(passed));
    if (json_get_integer(spec->engine, "devices", 0) != QEMU_DEVICES_VERSION)
        return error_say(err, EPROTONOSUPPORT, "a newer berth made this VM; upgrade berth");
    if (open_descriptors(vmm->dir, spec, state, passed.fds, err) < 0)
        return error_pass(err);
    qemu_command_build(spec, !state, &command);

    struct jail_plan plan = {
        .argv = (const char *const *)command.argv,
        .mounts = mounts,
        .devices = kvm ? (const char *const[]){"/dev/kvm", NULL} : NULL,
        .fds = passed.fds,
        .fd_count = COUNT_OF(passed.fds),
        .open_tap = true,
        .filter = &qemu_filter,
    };
    return driver_launch(vmm, spec, plan, OVERHEAD_MIB + (kvm ? 0 : QEMU_CODE_CACHE_MIB), err);
}

static int connect_to(struct vmm *vmm, const char *socket, struct error *err)
{
    int fd = unix_connect(vmm->dir, socket, err);

    return fd == -ECONNREFUSED ? error_say(err, ECONNRESET, "QEMU exited") : fd;
}

static int open_monitor(struct vmm *vmm, struct error *err)
{
    int fd = connect_to(vmm, MONITOR_SOCKET, err);

    return fd < 0 ? fd : qmp_open(monitor_of(vmm), fd, err);
}

/* The link is connected before the guest runs, so a restored guest never sees it drop. */
static int start(struct vmm *vmm, const struct vmm_spec *spec, const char *memory,
                 const char *state, struct error *err)
{
    struct qemu *qemu = attach_state(vmm);

    if (spawn(vmm, spec, memory, state, err) < 0 ||
        (qemu->first_link = connect_to(vmm, LINK_SOCKET, err)) < 0)
        return error_pass(err);
    return open_monitor(vmm, err);
}

static int qemu_boot(struct vmm *vmm, const struct vmm_spec *spec, struct error *err)
{
    auto_fd int blank = openat(vmm->dir, BLANK_MEMORY, O_WRONLY | O_CREAT | O_CLOEXEC, 0444);

    if (blank < 0 || fchmod(blank, 0444) < 0 || ftruncate(blank, spec->memory_mib * MIB) < 0)
        return error_set(err, errno, "create " BLANK_MEMORY);
    close_fd(&blank);
    return start(vmm, spec, BLANK_MEMORY, NULL, err);
}

static int qemu_restore(struct vmm *vmm, const struct vmm_spec *spec, const char *snapshot,
                        struct error *err)
{
    auto_free char *memory = text_format("%s/memory", snapshot);
    auto_free char *state = text_format("%s/state", snapshot);

    if (start(vmm, spec, memory, state, err) < 0)
        return error_pass(err);
    if (qmp_send(monitor_of(vmm), "migrate-incoming", json_pack("{s:s}", "uri", QEMU_STATE_URI),
                 err) == 0 &&
        qmp_await_loaded(monitor_of(vmm), err) == 0)
        return 0;
    if (err->code != ECONNRESET)
        return error_pass(err);
    return error_refuse(err, EBADMSG, REASON_SNAPSHOT_DAMAGED, "QEMU could not load %s", state);
}

static int open_state_pipe(struct vmm *vmm, struct error *err)
{
    return open_file(vmm->dir, STATE_PIPE, O_RDONLY | O_NONBLOCK, err);
}

static int qemu_adopt(struct vmm *vmm, bool *ret_paused, struct error *err)
{
    auto_json json_t *status = NULL;

    /* If the last keeper died in a save, QEMU may still be waiting for the pipe to open. */
    int reader = open_state_pipe(vmm, err);
    close_fd(&reader);

    attach_state(vmm);
    if (open_monitor(vmm, err) < 0 ||
        qmp_call(monitor_of(vmm), "query-status", NULL, &status, err) < 0)
        return error_pass(err);
    if (text_equal(json_get_text(status, "status", ""), "inmigrate"))
        return error_say(err, ESRCH, "its restore was cut short");
    *ret_paused = !json_get_flag(status, "running", false);
    return 0;
}

static int qemu_open_link(struct vmm *vmm, int timeout_ms, struct error *err)
{
    struct qemu *qemu = vmm->state;

    return qemu->first_link >= 0 ? take_fd(&qemu->first_link) : connect_to(vmm, LINK_SOCKET, err);
}

/* QEMU finishes and flushes every drive's requests as it stops. */
static int qemu_pause(struct vmm *vmm, struct error *err)
{
    return qmp_call(monitor_of(vmm), "stop", NULL, NULL, err);
}

static int qemu_resume(struct vmm *vmm, struct error *err)
{
    /* Events from before now are about writes that this repeats. */
    qmp_take_events(monitor_of(vmm));
    monitor_of(vmm)->stalled = false;
    return qmp_call(monitor_of(vmm), "cont", NULL, NULL, err);
}

static bool qemu_has_stalled(struct vmm *vmm)
{
    qmp_take_events(monitor_of(vmm));
    return monitor_of(vmm)->stalled;
}

/* False once the pipe has no writer. */
static bool drain(int reader, struct buffer *into)
{
    ssize_t got = 1;

    while (into->len <= STATE_LIMIT &&
           (got = read(reader, buffer_reserve(into, SMALLEST_PIPE), SMALLEST_PIPE)) > 0)
        buffer_commit(into, got);
    return got != 0;
}

/* Up to QEMU's reply, and not the pipe's end: after a save that failed, it never closes the pipe.
 */
static int read_state(struct qmp *monitor, int reader, struct buffer *into, struct error *err)
{
    int writing = 1;

    while (drain(reader, into) && writing > 0) {
        if (into->len > STATE_LIMIT)
            return error_say(err, EPROTO, "QEMU's device state does not end");
        writing = qmp_await_or_readable(monitor, reader, err);
    }
    return writing > 0 ? qmp_await(monitor, NULL, err) : writing;
}

/* Even with the guest paused, QEMU moves the link's bytes into guest memory and advances its
 * queues, which would set the memory at odds with the devices' state. So the state goes to a pipe
 * too small for it, and memory is copied while QEMU's main loop is stuck in that write. */
static int qemu_save(struct vmm *vmm, int folder, int ahead, struct error *err)
{
    struct qmp *monitor = monitor_of(vmm);
    auto_buffer struct buffer state = {0};
    auto_fd int reader = open_state_pipe(vmm, err);

    if (reader < 0)
        return error_pass(err);
    /* What a killed keeper left unread. */
    (void)drain(reader, &state);
    state.len = 0;
    if (fcntl(reader, F_SETPIPE_SZ, SMALLEST_PIPE) < 0)
        return error_set(err, errno, "shrink " STATE_PIPE);
    /* Despite its name, this needs no Xen. It is the one command that leaves memory out. */
    if (qmp_send(monitor, "xen-save-devices-state",
                 json_pack("{s:s, s:b}", "filename", QEMU_STATE_PIPE, "live", false), err) < 0)
        return error_pass(err);
    int writing = qmp_await_or_readable(monitor, reader, err);
    if (writing <= 0)
        return writing < 0 ? writing : error_say(err, EPROTO, "QEMU wrote no device state");

    int copied = driver_finish_memory(vmm, folder, ahead, err);
    /* QEMU is let go even after a failure, so that the guest can resume. */
    struct error later;
    struct error *report = copied < 0 ? &later : err;
    if (read_state(monitor, reader, &state, report) < 0 || copied < 0)
        return error_pass(err);
    if (state.len <= SMALLEST_PIPE)
        return error_say(err, EPROTO, "QEMU's device state is too short to be whole");
    return file_replace(folder, "state", buffer_bytes(&state), 0444, SURVIVES_CRASH, err);
}

static int qemu_limit(struct vmm *vmm, const struct vmm_rates *rates, struct error *err)
{
    _Static_assert(DRIVE_DISK == 1, "the disk's id is spelled out below");

    /* QEMU's snapshots hold no limits. */
    if (!rates->disk_bytes && !rates->disk_operations)
        return 0;
    return qmp_call(monitor_of(vmm), "block_set_io_throttle",
                    json_pack("{s:s, s:I, s:I, s:i, s:i, s:i, s:i}", "id", "blk1", "bps",
                              (json_int_t)rates->disk_bytes, "iops",
                              (json_int_t)rates->disk_operations, "bps_rd", 0, "bps_wr", 0,
                              "iops_rd", 0, "iops_wr", 0),
                    NULL, err);
}

static void qemu_release(struct vmm *vmm)
{
    auto_free struct qemu *qemu = take_pointer(vmm->state);

    if (!qemu)
        return;
    qmp_close(&qemu->monitor);
    close_fd(&qemu->first_link);
}

const struct vmm_driver qemu_driver = {
    .name = "qemu",
    .memory_file = QEMU_MEMORY,
    .boot = qemu_boot,
    .restore = qemu_restore,
    .adopt = qemu_adopt,
    .open_link = qemu_open_link,
    .pause = qemu_pause,
    .resume = qemu_resume,
    .has_stalled = qemu_has_stalled,
    .save_ahead = driver_copy_memory,
    .save = qemu_save,
    .limit = qemu_limit,
    .release = qemu_release,
};
