#include "bare.h"
#include "keeper/worker/qmp.h"
#include "lib/base/file.h"
#include "lib/base/program.h"
#include "lib/base/unix_socket.h"
#include "lib/vmm/jail_steps.h"
#include "lib/vmm/qemu_command.h"

#define FD_COUNT (QEMU_FD_TAP + 1)
#define SPARE_FDS 100

static char *program;
static struct qemu_command command;
static int fds[FD_COUNT];
static struct qmp monitor;

static int open_asset(const char *base, const struct digest *asset)
{
    auto_free char *path = asset_path(base, asset);

    return must(open(path, O_RDONLY | O_CLOEXEC), path);
}

/* Gives the working folder the paths that QEMU finds in its jail. */
static void link_files(const char *base, const struct machine *machine)
{
    auto_free char *memory = text_format("%s/memory", base);
    auto_free char *firmware = engine_path(base, machine, QEMU_FIRMWARE);

    must(mkdir("vm", 0700), "vm");
    must(symlink(memory, QEMU_MEMORY), QEMU_MEMORY);
    must(symlink(firmware, QEMU_FIRMWARE), QEMU_FIRMWARE);
}

static void open_files(const char *base, const struct machine *machine)
{
    auto_free char *state = text_format("%s/state", base);

    fds[QEMU_FD_IMAGE] = open_asset(base, &machine->template.images.image);
    fds[QEMU_FD_MODULES] = open_asset(base, &machine->modules);
    fds[QEMU_FD_UNDER] = must(open("/dev/null", O_RDONLY | O_CLOEXEC), "under");
    fds[QEMU_FD_DISK] = must(open("disk", O_RDWR | O_CLOEXEC), "disk");
    fds[QEMU_FD_CONSOLE] = must(open("/dev/null", O_WRONLY | O_CLOEXEC), "console");
    fds[QEMU_FD_STATE] = must(open(state, O_RDONLY | O_CLOEXEC), "state");
    fds[QEMU_FD_MONITOR] = must(unix_listen(AT_FDCWD, "monitor", &last_error), "monitor");
    fds[QEMU_FD_LINK] = must(unix_listen(AT_FDCWD, "link", &last_error), "link");
    for (int slot = 0; slot < GUEST_VOLUME_SLOTS; slot++)
        fds[QEMU_FD_FIRST_VOLUME + slot] = must(open("/dev/null", O_RDONLY | O_CLOEXEC), "volume");
    must(jail_open_tap(&fds[QEMU_FD_TAP]) ? -1 : 0, "tap");
}

static void prepare(const char *base, const struct machine *machine)
{
    program = program_find("qemu-system-x86_64");
    must(program ? 0 : error_say(&last_error, ENOPKG, "not installed"), "QEMU");
    qemu_command_build(machine, &(struct machine_files){0}, false, &command);
    link_files(base, machine);
    open_files(base, machine);
}

static void start_qemu(void)
{
    vmm_pid = must(fork(), "fork");
    if (vmm_pid > 0) {
        for (int i = 0; i < FD_COUNT; i++)
            close_fd(&fds[i]);
        return;
    }
    for (int i = 0; i < FD_COUNT; i++)
        fds[i] = must(fcntl(fds[i], F_DUPFD_CLOEXEC, SPARE_FDS), "dup");
    for (int i = 0; i < FD_COUNT; i++)
        must(dup2(fds[i], JAIL_FIRST_FD + i), "dup");
    must(execv(program, command.argv), program);
}

static void resume(void)
{
    must(qmp_call(&monitor, "cont", NULL, NULL, &last_error), "resume");
}

static int restore(void)
{
    start_qemu();

    int pipe = must(unix_connect(AT_FDCWD, "link", &last_error), "link");
    must(qmp_open(&monitor, must(unix_connect(AT_FDCWD, "monitor", &last_error), "monitor"),
                  &last_error),
         "QMP");
    must(qmp_send(&monitor, "migrate-incoming", &(struct qmp_arguments){.uri = QEMU_STATE_URI},
                  &last_error),
         "load");
    must(qmp_await_loaded(&monitor, &last_error), "load");
    resume();
    return pipe;
}

/* As fast as it goes. */
static void save_all(void)
{
    must(qmp_call(&monitor, "migrate-set-parameters",
                  &(struct qmp_arguments){.max_bandwidth = some_integer(1024 * GIB)}, NULL,
                  &last_error),
         "lift the bandwidth");
    must(qmp_call(&monitor, "stop", NULL, NULL, &last_error), "pause");
    must(qmp_call(&monitor, "migrate", &(struct qmp_arguments){.uri = "file:whole"}, NULL,
                  &last_error),
         "save");
    for (bool done = false; !done; clock_sleep_ms(1)) {
        struct qmp_details progress = {0};

        must(qmp_call(&monitor, "query-migrate", NULL, &progress, &last_error), "follow the save");
        must(text_equal(progress.status, "failed") ? -1 : 0, "save");
        done = text_equal(progress.status, "completed");
    }
    resume();
}

static void pause_and_save_state(const char *path)
{
    must(qmp_call(&monitor, "stop", NULL, NULL, &last_error), "pause");
    must(qmp_call(&monitor, "xen-save-devices-state",
                  &(struct qmp_arguments){.filename = path, .live = some_flag(false)}, NULL,
                  &last_error),
         "save the devices");
}

const struct bare_vmm bare_qemu = {"qemu", prepare, restore, save_all, pause_and_save_state,
                                   resume};
