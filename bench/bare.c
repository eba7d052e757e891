/* The floor under a create: restores a base snapshot in the same QEMU with the same devices, with
 * no jail, keeper or server, and prints the nanoseconds until the agent answers a ping. The tap and
 * the copy of the disk are made before the clock starts. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/copy.h"
#include "base/program.h"
#include "base/unix_socket.h"
#include "network/network.h"
#include "vmm/accel.h"
#include "vmm/jail_steps.h"
#include "vmm/qemu_command.h"
#include "vmm/qmp.h"
#include "wire/link.h"

#define TIMEOUT_MS 30000
#define FD_COUNT (QEMU_FD_TAP + 1)
#define SPARE_FDS 100

static struct error err;
static pid_t qemu;

static int must(int result, const char *what)
{
    if (result >= 0)
        return result;
    (void)fprintf(stderr, "bare: %s: %s\n", what, err.code ? err.text : strerror(errno));
    if (qemu > 0)
        (void)kill(qemu, SIGKILL);
    _exit(1);
}

static int open_asset(const char *base, const json_t *owner, const char *key)
{
    auto_free char *path = text_format("%s/../../assets/%s", base, json_get_text(owner, key, ""));

    return must(open(path, O_RDONLY | O_CLOEXEC), path);
}

/* Gives the working folder the paths that QEMU finds in its jail. */
static void link_files(const char *base, const json_t *engine)
{
    auto_free char *memory = text_format("%s/memory", base);
    auto_free char *firmware = text_format("%s/../../engines/%s/root/" QEMU_FIRMWARE, base,
                                           json_get_text(engine, "files", ""));

    must(mkdir("vm", 0700), "vm");
    must(symlink(memory, QEMU_MEMORY), QEMU_MEMORY);
    must(symlink(firmware, QEMU_FIRMWARE), QEMU_FIRMWARE);
}

static void open_files(const char *base, const json_t *machine, int *fds)
{
    auto_fd int dir = must(folder_open(AT_FDCWD, base, &err), base);
    struct namespaces namespaces;

    must(file_copy(dir, "disk", AT_FDCWD, "disk", &err), "disk");
    fds[QEMU_FD_IMAGE] = open_asset(base, json_object_get(machine, "template"), "image");
    fds[QEMU_FD_MODULES] = open_asset(base, machine, "modules");
    fds[QEMU_FD_DISK] = must(open("disk", O_RDWR | O_CLOEXEC), "disk");
    fds[QEMU_FD_CONSOLE] = must(open("/dev/null", O_WRONLY | O_CLOEXEC), "console");
    fds[QEMU_FD_STATE] = must(openat(dir, "state", O_RDONLY | O_CLOEXEC), "state");
    fds[QEMU_FD_MONITOR] = must(unix_listen(AT_FDCWD, "monitor", &err), "monitor");
    fds[QEMU_FD_LINK] = must(unix_listen(AT_FDCWD, "link", &err), "link");
    for (int slot = 0; slot < GUEST_VOLUME_SLOTS; slot++)
        fds[QEMU_FD_FIRST_VOLUME + slot] = must(open("/dev/null", O_RDONLY | O_CLOEXEC), "volume");
    must(network_make_namespaces(&namespaces, &err), "namespace");
    must(namespaces.user < 0 ? 0 : setns(namespaces.user, CLONE_NEWUSER), "user namespace");
    must(setns(namespaces.net, CLONE_NEWNET), "network namespace");
    must(jail_open_tap(&fds[QEMU_FD_TAP]) ? -1 : 0, "tap");
}

static void start_qemu(const char *program, char **argv, int *fds)
{
    qemu = must(fork(), "fork");
    if (qemu > 0) {
        for (int i = 0; i < FD_COUNT; i++)
            close_fd(&fds[i]);
        return;
    }
    for (int i = 0; i < FD_COUNT; i++)
        fds[i] = must(fcntl(fds[i], F_DUPFD_CLOEXEC, SPARE_FDS), "dup");
    for (int i = 0; i < FD_COUNT; i++)
        must(dup2(fds[i], JAIL_FIRST_FD + i), "dup");
    must(execv(program, argv), program);
}

static void restore_and_ping(struct link *link)
{
    int pipe = must(unix_connect(AT_FDCWD, "link", &err), "link");
    struct qmp monitor;

    must(qmp_open(&monitor, must(unix_connect(AT_FDCWD, "monitor", &err), "monitor"), &err), "QMP");
    must(qmp_send(&monitor, "migrate-incoming", json_pack("{s:s}", "uri", QEMU_STATE_URI), &err),
         "load");
    must(qmp_await_loaded(&monitor, &err), "load");
    must(qmp_call(&monitor, "cont", NULL, NULL, &err), "resume");
    must(link_connect(link, pipe, TIMEOUT_MS, &err), "greet the agent");
    must(link_call(link, LINK_PING, bytes_of_text(""), NULL, TIMEOUT_MS, &err), "ping");
    qmp_close(&monitor);
}

int main(int argc, char **argv)
{
    if (argc != 2 || argv[1][0] != '/') {
        (void)fputs("usage, in an empty folder: bare /HOME/node/bases/KEY\n", stderr);
        return 2;
    }
    auto_free char *program = program_find("qemu-system-x86_64");
    auto_free char *manifest_path = text_format("%s/manifest.json", argv[1]);
    auto_qemu_command struct qemu_command command = {0};
    auto_json json_t *manifest = NULL;
    int fds[FD_COUNT];

    (void)signal(SIGPIPE, SIG_IGN);
    must(program ? 0 : error_say(&err, ENOPKG, "not installed"), "QEMU");
    must(json_read_file(AT_FDCWD, manifest_path, 1, &manifest, &err), "manifest");
    const json_t *machine = json_object_get(manifest, "machine");
    const struct vmm_spec spec = {
        .engine = json_object_get(machine, "engine"),
        .vcpus = (int)json_get_integer(machine, "vcpus", 0),
        .memory_mib = (int)json_get_integer(machine, "memory_mib", 0),
    };
    must(text_equal(json_get_text(spec.engine, "accel", ""), "tcg") || accel_cpu_virtualizes()
             ? 0
             : error_say(&err, ENOTSUP, "the CPU has no vmx or svm flag"),
         "KVM");
    qemu_command_build(&spec, false, &command);
    link_files(argv[1], spec.engine);
    open_files(argv[1], machine, fds);
    struct link *link = link_new_host();

    int64_t start = clock_steady_ns();
    start_qemu(program, command.argv, fds);
    restore_and_ping(link);
    printf("%lld\n", (long long)(clock_steady_ns() - start));

    (void)kill(qemu, SIGKILL);
    (void)waitpid(qemu, NULL, 0);
    link_free(link);
    return 0;
}
