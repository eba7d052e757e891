/* The monitor's half of the QEMU driver. Guest memory is always a private mapping of a read-only
 * file: a snapshot's, or at a boot a blank one. Saving is therefore the same for both. */
#include "keeper/monitor/vmm/qemu.h"

#include <poll.h>

#include "lib/base/unix_socket.h"
#include "lib/vmm/qemu_command.h"
#include "lib/vmm/qemu_filter.h"
#include "protocol/keeper/folder.h"
#include "protocol/vmm/qmp.h"

#define QMP_SOCKET VM_FOLDER "/monitor.sock"
#define LINK_SOCKET VM_FOLDER "/link.sock"
#define STATE_PIPE VM_FOLDER "/state.pipe"
#define BLANK_MEMORY VM_FOLDER "/blank"

#define OVERHEAD_MIB 192
#define STATE_LIMIT (16 * MIB)
#define SMALLEST_PIPE 4096

struct descriptors {
    int fds[QEMU_FD_TAP];
};

static void descriptors_close(struct descriptors *descriptors)
{
    for (size_t i = 0; i < COUNT_OF(descriptors->fds); i++)
        close_fd(&descriptors->fds[i]);
}

static int open_file(int dir, const char *path, int access, struct error *err)
{
    int fd = openat(dir, path, access | O_CLOEXEC);

    return fd < 0 ? error_set(err, errno, "open %s", path) : fd;
}

static int open_descriptors(int dir, const struct machine_files *files, const char *state, int *fds,
                            struct error *err)
{
    if ((fds[QEMU_FD_IMAGE] = open_file(dir, files->image, O_RDONLY, err)) < 0 ||
        (fds[QEMU_FD_DISK] = open_file(dir, SANDBOX_DISK, O_RDWR, err)) < 0 ||
        (fds[QEMU_FD_MODULES] = open_file(dir, files->modules, O_RDONLY, err)) < 0 ||
        (fds[QEMU_FD_UNDER] =
             open_file(dir, files->under ? files->under : "/dev/null", O_RDONLY, err)) < 0 ||
        (fds[QEMU_FD_CONSOLE] = console_open_writer(dir, O_WRONLY, err)) < 0 ||
        (fds[QEMU_FD_STATE] = open_file(dir, state ? state : "/dev/null", O_RDONLY, err)) < 0 ||
        (fds[QEMU_FD_MONITOR] = unix_listen(dir, QMP_SOCKET, err)) < 0 ||
        (fds[QEMU_FD_LINK] = unix_listen(dir, LINK_SOCKET, err)) < 0)
        return error_pass(err);
    for (int slot = 0; slot < GUEST_VOLUME_SLOTS; slot++) {
        const char *volume = files->volumes[slot];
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
    bool kvm = vmm_build_uses_kvm(&spec->machine->vmm);
    struct syscall_program filter;
    const struct jail_mount mounts[] = {
        {memory, QEMU_MEMORY},
        {STATE_PIPE, QEMU_STATE_PIPE, .writable = true},
        {state ? NULL : spec->files.kernel, QEMU_KERNEL},
        {spec->files.initramfs, QEMU_INITRAMFS},
        {NULL},
    };

    memset(&passed, -1, sizeof(passed));
    if (spec->machine->vmm.devices != QEMU_DEVICES_VERSION)
        return error_say(err, EPROTONOSUPPORT, "a newer berth made this VM; upgrade berth");
    if (open_descriptors(vmm->dir, &spec->files, state, passed.fds, err) < 0 ||
        qemu_filter_compile(&filter, err) < 0)
        return error_pass(err);
    qemu_command_build(spec->machine, &spec->files, !state, &command);

    struct jail_plan plan = {
        .argv = (const char *const *)command.argv,
        .mounts = mounts,
        .devices = kvm ? (const char *const[]){"/dev/kvm", NULL} : NULL,
        .fds = passed.fds,
        .fd_count = COUNT_OF(passed.fds),
        .open_tap = true,
        .filter = &filter,
    };
    return driver_launch(vmm, spec, plan, err);
}

static int connect_to(struct vmm *vmm, const char *socket, struct error *err)
{
    int fd = unix_connect(vmm->dir, socket, err);

    return fd == -ECONNREFUSED ? error_say(err, ECONNRESET, "QEMU exited") : fd;
}

static int open_qmp(struct vmm *vmm, struct error *err)
{
    auto_fd int fd = connect_to(vmm, QMP_SOCKET, err);

    return fd < 0 ? fd
                  : driver_command(vmm, (struct keeper_command){COMMAND_ATTACH_QEMU}, FD_LIST(fd),
                                   NULL, err);
}

/* The link is connected before the guest runs, so a restored guest never sees it drop. */
static int start(struct vmm *vmm, const struct vmm_spec *spec, const char *memory,
                 const char *state, struct error *err)
{
    if (spawn(vmm, spec, memory, state, err) < 0 ||
        (vmm->first_link = connect_to(vmm, LINK_SOCKET, err)) < 0)
        return error_pass(err);
    return open_qmp(vmm, err);
}

static int qemu_boot(struct vmm *vmm, const struct vmm_spec *spec, struct error *err)
{
    auto_fd int blank = openat(vmm->dir, BLANK_MEMORY, O_WRONLY | O_CREAT | O_CLOEXEC, 0444);

    if (blank < 0 || fchmod(blank, 0444) < 0 || ftruncate(blank, vmm->memory_bytes) < 0)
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

    int result = driver_command(vmm, (struct keeper_command){COMMAND_VMM_LOAD}, NO_FDS, NULL, err);
    if (result != -EBADMSG)
        return result;
    return error_refuse(err, EBADMSG, REASON_SNAPSHOT_DAMAGED, "QEMU could not load %s", state);
}

static int open_state_pipe(struct vmm *vmm, struct error *err)
{
    return open_file(vmm->dir, STATE_PIPE, O_RDONLY | O_NONBLOCK, err);
}

static int qemu_attach(struct vmm *vmm, struct error *err)
{
    /* If the last keeper died in a save, QEMU may still be waiting for the pipe to open. */
    int reader = open_state_pipe(vmm, err);

    close_fd(&reader);
    return open_qmp(vmm, err);
}

static int qemu_open_link(struct vmm *vmm, int timeout_ms, struct error *err)
{
    return connect_to(vmm, LINK_SOCKET, err);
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

/* Waits until the pipe is readable, which gives 1, or until the worker has QEMU's reply. */
static int await_state(struct vmm *vmm, int saving, int reader, struct error *err)
{
    struct pollfd watched[] = {{reader, POLLIN}, {saving, POLLIN}};
    int64_t deadline = deadline_after(QMP_TIMEOUT_MS);

    while (poll(watched, COUNT_OF(watched), deadline_left(deadline)) <= 0) {
        if (!deadline_left(deadline))
            return error_say(err, ETIMEDOUT, "QEMU did not answer in %d s", QMP_TIMEOUT_MS / 1000);
    }
    return watched[0].revents ? 1 : child_await(vmm->worker->child, saving, 0, NULL, err);
}

/* Reads up to QEMU's reply, and not to the pipe's end: after a save that failed, QEMU never closes
 * the pipe. The bytes are only stored. */
static int read_state(struct vmm *vmm, int saving, int reader, struct buffer *into,
                      struct error *err)
{
    int writing = 1;

    while (drain(reader, into) && writing > 0) {
        if (into->len > STATE_LIMIT)
            return error_say(err, EPROTO, "QEMU's device state does not end");
        writing = await_state(vmm, saving, reader, err);
    }
    return writing > 0 ? await_state(vmm, saving, -1, err) : writing;
}

/* Even with the guest paused, QEMU moves the link's bytes into guest memory and advances its
 * queues, which would set the memory at odds with the devices' state. So the state goes to a pipe
 * too small for it, and memory is copied while QEMU's main loop is stuck in that write. */
static int qemu_save(struct vmm *vmm, int folder, int ahead, struct error *err)
{
    auto_buffer struct buffer state = {0};
    auto_fd int reader = open_state_pipe(vmm, err);

    if (reader < 0)
        return error_pass(err);
    /* What a killed keeper left unread. */
    (void)drain(reader, &state);
    state.len = 0;
    if (fcntl(reader, F_SETPIPE_SZ, SMALLEST_PIPE) < 0)
        return error_set(err, errno, "shrink " STATE_PIPE);

    auto_fd int saving = child_begin(
        vmm->worker->child, (struct keeper_command){COMMAND_VMM_SAVE_DEVICES}, NO_FDS, err);
    int writing = saving < 0 ? saving : await_state(vmm, saving, reader, err);
    if (writing <= 0)
        return writing < 0 ? writing : error_say(err, EPROTO, "QEMU wrote no device state");

    int copied = driver_finish_memory(vmm, folder, ahead, err);
    /* QEMU is let go even after a failure, so that the guest can resume. */
    struct error later;
    struct error *report = copied < 0 ? &later : err;
    if (read_state(vmm, saving, reader, &state, report) < 0 || copied < 0)
        return error_pass(err);
    if (state.len <= SMALLEST_PIPE)
        return error_say(err, EPROTO, "QEMU's device state is too short to be whole");
    return file_replace(folder, "state", buffer_bytes(&state), 0444, SURVIVES_CRASH, err);
}

const struct vmm_driver qemu_driver = {
    .name = VMM_QEMU,
    .memory_file = QEMU_MEMORY,
    .can_stall = true,
    /* A command may wait for a greeting or an event as well as for its reply. */
    .timeout_ms = 2 * QMP_TIMEOUT_MS,
    .overhead_mib = OVERHEAD_MIB,
    .emulated_overhead_mib = OVERHEAD_MIB + QEMU_CODE_CACHE_MIB,
    .boot = qemu_boot,
    .restore = qemu_restore,
    .attach = qemu_attach,
    .open_link = qemu_open_link,
    .save_ahead = driver_copy_memory,
    .save = qemu_save,
};
