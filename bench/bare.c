/* The floor under what berth does: the same VMM, devices, snapshot and guest, with no jail, keeper
 * or server. The tap and the copy of the disk are made first. Then each line on stdin is an order,
 * and is answered with the nanoseconds that it took. */
#include "bare.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "lib/base/copy.h"
#include "lib/base/uuid.h"
#include "lib/netns/namespace.h"
#include "lib/vmm/cpu.h"
#include "lib/vmm/memory_image.h"
#include "protocol/link/fields.h"
#include "protocol/link/file_ops.h"
#include "protocol/link/process_ops.h"
#include "protocol/node/snapshot.h"

struct error last_error;
pid_t vmm_pid;
static const struct bare_vmm *vmm;
static struct link *guest;

int must(int result, const char *what)
{
    if (result >= 0)
        return result;
    (void)fprintf(stderr, "bare: %s: %s\n", what,
                  last_error.code ? last_error.text : strerror(errno));
    if (vmm_pid > 0)
        (void)kill(vmm_pid, SIGKILL);
    _exit(1);
}

char *asset_path(const char *base, const struct digest *asset)
{
    return text_format("%s/../../assets/%s", base, asset->hex);
}

char *engine_path(const char *base, const struct machine *machine, const char *name)
{
    return text_format("%s/../../engines/%s/root/%s", base, machine->vmm.files, name);
}

static void prepare(const char *base, const struct machine *machine)
{
    auto_fd int dir = must(folder_open(AT_FDCWD, base, &last_error), base);
    struct namespaces namespaces;

    must(file_copy(dir, "disk", AT_FDCWD, "disk", &last_error), "disk");
    must(network_make_namespaces(&namespaces, &last_error), "namespace");
    must(namespaces.user < 0 ? 0 : setns(namespaces.user, CLONE_NEWUSER), "user namespace");
    must(setns(namespaces.net, CLONE_NEWNET), "network namespace");
    vmm->prepare(base, machine);
}

/* A guest that has just resumed may reset a pipe that was opened a moment too soon. */
static void greet(int pipe)
{
    while (link_connect(guest, pipe, TIMEOUT_MS, &last_error) < 0) {
        must(vmm->reopen_link && last_error.code == ECONNRESET ? 0 : -1, "greet the agent");
        pipe = vmm->reopen_link();
    }
    must(link_call(guest, LINK_PING, bytes_of_text(""), NULL, TIMEOUT_MS, &last_error), "ping");
}

static int receive(struct stream *stream, struct buffer *message)
{
    return must(stream_receive(stream, message, TIMEOUT_MS, &last_error), "receive");
}

static void send_message(struct stream *stream, enum message_type type, struct bytes payload)
{
    must(stream_send(stream, type, payload, TIMEOUT_MS, &last_error), "send");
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
    must(link_open(guest, LINK_PROCESS_RUN, buffer_bytes(&request), &stream, &last_error), "run");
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
        must(error_say(&last_error, EIO, "it failed"), "the command");
    send_message(stream, MESSAGE_END, bytes_of_text(""));
}

static struct stream *open_file_stream(uint16_t operation, const char *path, struct buffer *reply)
{
    auto_buffer struct buffer request = {0};
    struct stream *stream = NULL;

    fields_add_text(&request, FILE_PATH, path);
    must(link_open(guest, operation, buffer_bytes(&request), &stream, &last_error), path);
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

/* It asks for no durability, so the agent names each file at once and syncs nothing. */
static void unpack(const char *archive, const char *path)
{
    auto_buffer struct buffer content = {0}, message = {0};
    auto_stream struct stream *stream = open_file_stream(LINK_FILE_UNPACK, path, &message);

    must(file_read(AT_FDCWD, archive, GIB, &content, &last_error), archive);
    for (struct bytes rest = buffer_bytes(&content), piece;
         rest.len && bytes_take(&rest, min_size(rest.len, LINK_CHUNK), &piece);)
        send_message(stream, MESSAGE_DATA, piece);
    send_message(stream, MESSAGE_END, bytes_of_text(""));
    receive(stream, &message);
}

/* What a restore needs, less the manifest: devices, changed pages over a clone, and the disk. */
static void save_changes(const char *base, int64_t memory_mib, const char *path)
{
    auto_free char *mapped = text_format("%s/memory", base + 1);
    auto_free char *state = text_format("%s/state", path);
    auto_fd int folder = must(folder_open(AT_FDCWD, path, &last_error), path);
    auto_fd int pidfd = must(pidfd_open(vmm_pid, 0), "pidfd");

    vmm->pause_and_save_state(state);
    auto_fd int image = must(memory_image_save(&(struct jail){vmm_pid, pidfd}, mapped,
                                               memory_mib * MIB, folder, "memory", &last_error),
                             "save the memory");
    must(file_copy(AT_FDCWD, "disk", folder, "disk", &last_error), "save the disk");
    vmm->resume();
}

static void obey(const char *order, char *rest, const char *base, const struct machine *machine)
{
    if (text_equal(order, "restore"))
        greet(vmm->restore());
    else if (text_equal(order, "run"))
        run_command(rest);
    else if (text_equal(order, "download"))
        download(rest);
    else if (text_equal(order, "upload") && rest && strchr(rest, '\t'))
        upload(strchr(rest, '\t') + 1, strtoll(rest, NULL, 10));
    else if (text_equal(order, "unpack") && rest && strchr(rest, '\t')) {
        const char *archive = strsep(&rest, "\t");
        unpack(archive, rest);
    } else if (text_equal(order, "save-all"))
        vmm->save_all();
    else if (text_equal(order, "save-changes"))
        save_changes(base, machine->size.memory_mib, rest);
    else
        must(error_say(&last_error, EINVAL, "no such order"), order);
}

int main(int argc, char **argv)
{
    if (argc != 2 || argv[1][0] != '/') {
        (void)fputs("usage, in an empty folder: bare /HOME/node/bases/KEY\n", stderr);
        return 2;
    }
    auto_free char *manifest_path = text_format("%s/manifest.json", argv[1]);
    auto_arena struct arena arena = {0};
    struct snapshot_manifest manifest = {0};

    (void)signal(SIGPIPE, SIG_IGN);
    must(document_read(AT_FDCWD, manifest_path, &arena, snapshot_manifest_target(&manifest),
                       &last_error),
         "manifest");
    struct machine *machine = &manifest.machine;
    must(cpu_fit_to_host(&machine->vmm, &last_error), "KVM");
    vmm = text_equal(machine->vmm.vmm, bare_firecracker.name) ? &bare_firecracker : &bare_qemu;
    prepare(argv[1], machine);
    guest = link_new_host();

    char line[4096];
    for (puts("0"); fflush(stdout) == 0 && fgets(line, sizeof(line), stdin);) {
        char *rest = line;
        int64_t start = clock_steady_ns();

        line[strcspn(line, "\n")] = '\0';
        const char *order = strsep(&rest, "\t");
        obey(order, rest, argv[1], machine);
        int64_t elapsed = clock_steady_ns() - start;
        if (text_starts_with(order, "save") && vmm->reopen_link) {
            link_disconnect(guest);
            greet(vmm->reopen_link());
        }
        printf("%lld\n", (long long)elapsed);
    }
    if (vmm_pid > 0 && kill(vmm_pid, SIGKILL) == 0)
        (void)waitpid(vmm_pid, NULL, 0);
    return 0;
}
