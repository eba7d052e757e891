/* The floor under what berth does: the same QEMU, devices, snapshot and guest, with no jail, keeper
 * or server. The tap and the copy of the disk are made first. Then each line on stdin is an order,
 * and is answered with the nanoseconds that it took. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "base/copy.h"
#include "base/program.h"
#include "base/unix_socket.h"
#include "base/uuid.h"
#include "network/network.h"
#include "vmm/accel.h"
#include "vmm/jail_steps.h"
#include "vmm/memory_image.h"
#include "vmm/qemu_command.h"
#include "vmm/qmp.h"
#include "wire/fields.h"
#include "wire/file_ops.h"
#include "wire/link.h"
#include "wire/process_ops.h"

#define TIMEOUT_MS 120000
#define FD_COUNT (QEMU_FD_TAP + 1)
#define SPARE_FDS 100

static struct error err;
static pid_t qemu;
static struct qmp monitor;
static struct link *guest;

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
    fds[QEMU_FD_UNDER] = must(open("/dev/null", O_RDONLY | O_CLOEXEC), "under");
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

static void restore_and_ping(void)
{
    int pipe = must(unix_connect(AT_FDCWD, "link", &err), "link");

    must(qmp_open(&monitor, must(unix_connect(AT_FDCWD, "monitor", &err), "monitor"), &err), "QMP");
    must(qmp_send(&monitor, "migrate-incoming", json_pack("{s:s}", "uri", QEMU_STATE_URI), &err),
         "load");
    must(qmp_await_loaded(&monitor, &err), "load");
    must(qmp_call(&monitor, "cont", NULL, NULL, &err), "resume");
    must(link_connect(guest, pipe, TIMEOUT_MS, &err), "greet the agent");
    must(link_call(guest, LINK_PING, bytes_of_text(""), NULL, TIMEOUT_MS, &err), "ping");
}

static int receive(struct stream *stream, struct buffer *message)
{
    return must(stream_receive(stream, message, TIMEOUT_MS, &err), "receive");
}

static void send_message(struct stream *stream, enum message_type type, struct bytes payload)
{
    must(stream_send(stream, type, payload, TIMEOUT_MS, &err), "send");
}

/* The arguments are separated by tabs. Output is acknowledged and dropped. */
static void run_command(char *arguments)
{
    auto_buffer struct buffer request = {0}, message = {0};
    auto_stream struct stream *stream = NULL;
    int64_t offset = 0;

    fields_add_text(&request, PROCESS_ID, uuid_new().text);
    while (arguments)
        fields_add_text(&request, PROCESS_ARGUMENT, strsep(&arguments, "\t"));
    must(link_open(guest, LINK_PROCESS_RUN, buffer_bytes(&request), &stream, &err), "run");
    receive(stream, &message);
    while (receive(stream, &message) == MESSAGE_DATA) {
        offset += (int64_t)message.len - 1;
        if (message.ptr[0] & PROCESS_OUTPUT_ACKNOWLEDGE) {
            request.len = 0;
            fields_add_integer(&request, PROCESS_OUTPUT_OFFSET, offset);
            send_message(stream, MESSAGE_FIELDS, buffer_bytes(&request));
        }
    }
    if (fields_integer(buffer_bytes(&message), PROCESS_EXIT_CODE, -1) != 0)
        must(error_say(&err, EIO, "it failed"), "the command");
    send_message(stream, MESSAGE_END, bytes_of_text(""));
}

static struct stream *open_file_stream(uint16_t operation, const char *path, struct buffer *reply)
{
    auto_buffer struct buffer request = {0};
    struct stream *stream = NULL;

    fields_add_text(&request, FILE_PATH, path);
    must(link_open(guest, operation, buffer_bytes(&request), &stream, &err), path);
    receive(stream, reply);
    return stream;
}

static void download(const char *path)
{
    auto_buffer struct buffer message = {0};
    auto_stream struct stream *stream = open_file_stream(LINK_FILE_READ, path, &message);

    while (receive(stream, &message) == MESSAGE_DATA)
        continue;
}

static void upload(const char *path, int64_t size)
{
    static const uint8_t block[LINK_CHUNK];
    auto_buffer struct buffer message = {0};
    auto_stream struct stream *stream = open_file_stream(LINK_FILE_WRITE, path, &message);

    for (; size > 0; size -= LINK_CHUNK)
        send_message(stream, MESSAGE_DATA, bytes_of(block, sizeof(block)));
    send_message(stream, MESSAGE_END, bytes_of_text(""));
    receive(stream, &message);
}

/* QEMU's own snapshot, with all of the memory, as fast as it goes. */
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
    must(qmp_call(&monitor, "cont", NULL, NULL, &err), "resume");
}

/* What a restore needs, less the manifest: devices, changed pages over a clone, and the disk. */
static void save_changes(const char *base, int64_t memory_mib, const char *path)
{
    auto_free char *mapped = text_format("%s/memory", base + 1);
    auto_free char *state = text_format("%s/state", path);
    auto_fd int folder = must(folder_open(AT_FDCWD, path, &err), path);
    auto_fd int pidfd = must(pidfd_open(qemu, 0), "pidfd");

    must(qmp_call(&monitor, "stop", NULL, NULL, &err), "pause");
    must(qmp_call(&monitor, "xen-save-devices-state",
                  json_pack("{ss sb}", "filename", state, "live", false), NULL, &err),
         "save the devices");
    auto_fd int image = must(memory_image_save(&(struct jail){qemu, pidfd}, mapped,
                                               memory_mib * MIB, folder, "memory", &err),
                             "save the memory");
    must(file_copy(AT_FDCWD, "disk", folder, "disk", &err), "save the disk");
    must(qmp_call(&monitor, "cont", NULL, NULL, &err), "resume");
}

static void obey(const char *order, char *rest, const char *base, const struct vmm_spec *spec)
{
    if (text_equal(order, "run"))
        run_command(rest);
    else if (text_equal(order, "download"))
        download(rest);
    else if (text_equal(order, "upload") && rest && strchr(rest, '\t'))
        upload(strchr(rest, '\t') + 1, strtoll(rest, NULL, 10));
    else if (text_equal(order, "save-all"))
        save_all();
    else if (text_equal(order, "save-changes"))
        save_changes(base, spec->memory_mib, rest);
    else
        must(error_say(&err, EINVAL, "no such order"), order);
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
    guest = link_new_host();

    char line[4096];
    for (puts("0"); fflush(stdout) == 0 && fgets(line, sizeof(line), stdin);) {
        char *rest = line;
        int64_t start = clock_steady_ns();

        line[strcspn(line, "\n")] = '\0';
        const char *order = strsep(&rest, "\t");
        if (text_equal(order, "restore")) {
            start_qemu(program, command.argv, fds);
            restore_and_ping();
        } else {
            obey(order, rest, argv[1], &spec);
        }
        printf("%lld\n", (long long)(clock_steady_ns() - start));
    }
    if (qemu > 0 && kill(qemu, SIGKILL) == 0)
        (void)waitpid(qemu, NULL, 0);
    return 0;
}
