#include "bare.h"
#include "keeper/worker/qmp.h"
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

static int open_asset(const char *base, const json_t *owner, const char *key)
{
    auto_free char *path = asset_path(base, owner, key);

    return must(open(path, O_RDONLY | O_CLOEXEC), path);
}

/* Gives the working folder the paths that QEMU finds in its jail. */
static void link_files(const char *base, const json_t *machine)
{
    auto_free char *memory = text_format("%s/memory", base);
    auto_free char *firmware = engine_path(base, machine, QEMU_FIRMWARE);

    must(mkdir("vm", 0700), "vm");
    must(symlink(memory, QEMU_MEMORY), QEMU_MEMORY);
    must(symlink(firmware, QEMU_FIRMWARE), QEMU_FIRMWARE);
}

static void open_files(const char *base, const json_t *machine)
{
    auto_free char *state = text_format("%s/state", base);

    fds[QEMU_FD_IMAGE] = open_asset(base, json_object_get(machine, "template"), "image");
    fds[QEMU_FD_MODULES] = open_asset(base, machine, "modules");
    fds[QEMU_FD_UNDER] = must(open("/dev/null", O_RDONLY | O_CLOEXEC), "under");
    fds[QEMU_FD_DISK] = must(open("disk", O_RDWR | O_CLOEXEC), "disk");
    fds[QEMU_FD_CONSOLE] = must(open("/dev/null", O_WRONLY | O_CLOEXEC), "console");
    fds[QEMU_FD_STATE] = must(open(state, O_RDONLY | O_CLOEXEC), "state");
    fds[QEMU_FD_MONITOR] = must(unix_listen(AT_FDCWD, "monitor", &err), "monitor");
    fds[QEMU_FD_LINK] = must(unix_listen(AT_FDCWD, "link", &err), "link");
    for (int slot = 0; slot < GUEST_VOLUME_SLOTS; slot++)
        fds[QEMU_FD_FIRST_VOLUME + slot] = must(open("/dev/null", O_RDONLY | O_CLOEXEC), "volume");
    must(jail_open_tap(&fds[QEMU_FD_TAP]) ? -1 : 0, "tap");
}

static void prepare(const char *base, const json_t *machine)
{
    const struct vmm_spec spec = {
        .engine = json_object_get(machine, "engine"),
        .vcpus = (int)json_get_integer(machine, "vcpus", 0),
        .memory_mib = (int)json_get_integer(machine, "memory_mib", 0),
    };

    program = program_find("qemu-system-x86_64");
    must(program ? 0 : error_say(&err, ENOPKG, "not installed"), "QEMU");
    qemu_command_build(&spec, false, &command);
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
    must(qmp_call(&monitor, "cont", NULL, NULL, &err), "resume");
}

static int restore(void)
{
    start_qemu();

    int pipe = must(unix_connect(AT_FDCWD, "link", &err), "link");
    must(qmp_open(&monitor, must(unix_connect(AT_FDCWD, "monitor", &err), "monitor"), &err), "QMP");
    must(qmp_send(&monitor, "migrate-incoming", json_pack("{s:s}", "uri", QEMU_STATE_URI), &err),
         "load");
    must(qmp_await_loaded(&monitor, &err), "load");
    resume();
    return pipe;
}

/* As fast as it goes. */
static void save_all(void)
{
    must(qmp_call(&monitor, "migrate-set-parameters",
                  json_pack("{sI}", "max-bandwidth", (json_int_t)(1024 * GIB)), NULL, &err),
         "lift the bandwidth");
    must(qmp_call(&monitor, "stop", NULL, NULL, &err), "pause");
    must(qmp_call(&monitor, "migrate", json_pack("{ss}", "uri", "file:whole"), NULL, &err), "save");
    for (bool done = false; !done; clock_sleep_ms(1)) {
        auto_json json_t *progress = NULL;

        must(qmp_call(&monitor, "query-migrate", NULL, &progress, &err), "follow the save");
        must(text_equal(json_get_text(progress, "status", NULL), "failed") ? -1 : 0, "save");
        done = text_equal(json_get_text(progress, "status", NULL), "completed");
    }
    resume();
}

static void pause_and_save_state(const char *path)
{
    must(qmp_call(&monitor, "stop", NULL, NULL, &err), "pause");
    must(qmp_call(&monitor, "xen-save-devices-state",
                  json_pack("{ss sb}", "filename", path, "live", false), NULL, &err),
         "save the devices");
}

const struct bare_vmm bare_qemu = {"qemu", prepare, restore, save_all, pause_and_save_state,
                                   resume};
