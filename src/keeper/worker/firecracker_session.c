#include "keeper/worker/firecracker_session.h"

#include "keeper/worker/firecracker_api.h"
#include "lib/base/thread.h"
#include "lib/vmm/firecracker_root.h"
#include "lib/vmm/machine_files.h"

#define GUEST_CID 3
#define NO_SUCH_STATE "/none/state"
#define NO_SUCH_MEMORY "/none/memory"
/* Parts of Firecracker's messages. */
#define MEMORY_DID_NOT_OPEN "Cannot perform open on the memory backing file"
#define MEMORY_DID_NOT_SYNC "Cannot perform sync_all on the memory backing file"
#define NO_SPACE "(os error 28)"

/* The keyboard controller serves only to reset, which ends Firecracker. */
#define KERNEL_ARGUMENTS                                                                           \
    GUEST_KERNEL_ARGUMENTS " reboot=k berth.link=vsock " GUEST_DRIVES_ARE_RESIZED                  \
                           " i8042.noaux i8042.nomux i8042.nopnp i8042.dumbkbd cryptomgr.notests"

static struct {
    pthread_mutex_t lock;
    int api;
    bool vsock_was_reset; /* since the guest last ran */
} session = {PTHREAD_MUTEX_INITIALIZER, -1};

static int put(const char *path, struct message body, struct error *err)
{
    return firecracker_call(session.api, "PUT", path, body, NULL, err);
}

static int patch(const char *path, struct message body, struct error *err)
{
    return firecracker_call(session.api, "PATCH", path, body, NULL, err);
}

static int send_drive(const char *method, int number, struct firecracker_drive drive,
                      struct error *err)
{
    auto_free char *path = text_format("/drives/drive%d", number);

    drive.drive_id = path + strlen("/drives/");
    return firecracker_call(session.api, method, path, firecracker_drive_message(&drive), NULL,
                            err);
}

static int add_drive(int number, struct error *err)
{
    bool is_shared = number == DRIVE_IMAGE || number == DRIVE_MODULES ||
                     number >= DRIVE_FIRST_VOLUME + GUEST_WRITABLE_SLOTS;
    /* Under the default cache type, a guest's flush would stop at the host's page cache. */
    struct firecracker_drive drive = {
        .path_on_host = firecracker_drive_file(number),
        .is_root_device = some_flag(false),
        .is_read_only = some_flag(is_shared),
        .cache_type = is_shared ? "Unsafe" : "Writeback",
    };

    return send_drive("PUT", number, drive, err);
}

static int add_devices(bool has_under, struct error *err)
{
    struct firecracker_interface net = {"net", GUEST_TAP_NAME, GUEST_MAC};
    struct firecracker_vsock vsock = {GUEST_CID, FIRECRACKER_RUN "/" FIRECRACKER_LINK_SOCKET};

    for (int drive = 0; drive < DRIVE_UNDER + has_under; drive++) {
        if (add_drive(drive, err) < 0)
            return error_pass(err);
    }
    if (put("/network-interfaces/net", firecracker_interface_message(&net), err) < 0)
        return error_pass(err);
    return put("/vsock", firecracker_vsock_message(&vsock), err);
}

static int boot(const struct command *command, struct error *err)
{
    const struct keeper_command *given = &command->given;
    struct firecracker_machine_config machine = {given->size.vcpus, given->size.memory_mib, true};
    struct firecracker_boot_source source = {FIRECRACKER_KERNEL, FIRECRACKER_INITRAMFS,
                                             KERNEL_ARGUMENTS};
    struct firecracker_cpu_config cpu = {0};
    auto_buffer struct buffer text = {0};
    auto_arena struct arena arena = {0};

    if (command_read_file(command, &text, err) < 0 ||
        firecracker_cpu_config_decode(buffer_bytes(&text), &arena, &cpu, err) < 0 ||
        put("/machine-config", firecracker_machine_config_message(&machine), err) < 0 ||
        put("/cpu-config", firecracker_cpu_config_message(&cpu), err) < 0 ||
        put("/boot-source", firecracker_boot_source_message(&source), err) < 0 ||
        add_devices(given->has_under, err) < 0)
        return error_pass(err);
    return put("/actions",
               firecracker_action_message(&(struct firecracker_action){"InstanceStart"}), err);
}

/* The guest still knows the size of what was in each slot at its boot. It cannot probe a drive
 * again, since Firecracker resets no device, so it is told that the size has changed. */
static int announce_volumes(unsigned filled_slots, struct error *err)
{
    for (int slot = 0; slot < GUEST_VOLUME_SLOTS; slot++) {
        int number = DRIVE_FIRST_VOLUME + slot;
        struct firecracker_drive drive = {.path_on_host = firecracker_drive_file(number)};

        if ((filled_slots >> slot & 1) && send_drive("PATCH", number, drive, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int load(unsigned filled_slots, struct error *err)
{
    struct firecracker_snapshot_load snapshot = {FIRECRACKER_STATE, {"File", FIRECRACKER_MEMORY}};

    session.vsock_was_reset = true;
    if (put("/snapshot/load", firecracker_snapshot_load_message(&snapshot), err) < 0)
        return error_say(err, EBADMSG, "%s", err->text);
    return announce_volumes(filled_slots, err);
}

static int ask_state(struct keeper_result *ret, struct error *err)
{
    struct firecracker_answer instance = {0};

    if (firecracker_call(session.api, "GET", "/", NO_MESSAGE, &instance, err) < 0)
        return error_pass(err);
    ret->is_paused = text_equal(instance.state, "Paused");
    if (!ret->is_paused && !text_equal(instance.state, "Running"))
        return error_say(err, ESRCH, "its start was cut short");
    return 0;
}

static struct firecracker_token_bucket each_second(int64_t amount)
{
    return (struct firecracker_token_bucket){amount, 1000};
}

static int limit(const struct vmm_rates *rates, struct error *err)
{
    struct firecracker_drive disk = {
        .rate_limiter = {each_second(rates->disk_bytes), each_second(rates->disk_operations)}};
    struct firecracker_rate_limiter each_way = {each_second(rates->network_bytes)};
    struct firecracker_interface net = {"net", .rx_rate_limiter = each_way,
                                        .tx_rate_limiter = each_way};

    if (send_drive("PATCH", DRIVE_DISK, disk, err) < 0)
        return error_pass(err);
    return patch("/network-interfaces/net", firecracker_interface_message(&net), err);
}

static int set_state(const char *state, struct error *err)
{
    return patch("/vm", firecracker_vm_message(&(struct firecracker_vm){state}), err);
}

static int create_snapshot(const char *type, const char *state, const char *memory,
                           struct error *err)
{
    struct firecracker_snapshot_create snapshot = {type, state, memory};

    return put("/snapshot/create", firecracker_snapshot_create_message(&snapshot), err);
}

/* After a resume, 1.16.1 holds vsock traffic back until the guest acknowledges a reset, but only a
 * snapshot sends one. A snapshot to a path that cannot be opened sends it too, and stops before it
 * writes memory or clears the log of changed pages. */
static int resume(struct error *err)
{
    struct error expected;

    if (!session.vsock_was_reset)
        (void)create_snapshot(NULL, NO_SUCH_STATE, NO_SUCH_MEMORY, &expected);
    session.vsock_was_reset = false;
    return set_state("Resumed", err);
}

static int explain_failed_save(struct error *err)
{
    return strstr(err->text, NO_SPACE) ? error_set(err, ENOSPC, "write the guest's memory")
                                       : error_pass(err);
}

/* Firecracker has written and synced the state by the time that it fails to open the memory file.
 */
static int save_devices(struct error *err)
{
    if (create_snapshot("Full", FIRECRACKER_RUN "/" FIRECRACKER_NEW_STATE, NO_SUCH_MEMORY, err) ==
        0)
        return error_say(err, EPROTO, "Firecracker claims to have written " NO_SUCH_MEMORY);
    if (!strstr(err->text, MEMORY_DID_NOT_OPEN))
        return explain_failed_save(err);
    session.vsock_was_reset = true;
    return 0;
}

/* Firecracker keeps its log of changed pages when it finds no room to write them. */
static int save_memory(bool only_changes, struct keeper_result *ret, struct error *err)
{
    if (create_snapshot(only_changes ? "Diff" : "Full", FIRECRACKER_RUN "/" FIRECRACKER_NEW_STATE,
                        FIRECRACKER_RUN "/" FIRECRACKER_NEW_MEMORY, err) < 0) {
        ret->knows_changes =
            only_changes && strstr(err->text, NO_SPACE) && !strstr(err->text, MEMORY_DID_NOT_SYNC);
        return explain_failed_save(err);
    }
    session.vsock_was_reset = true;
    return 0;
}

int firecracker_session_run(struct command *command, struct error *err)
{
    const struct keeper_command *given = &command->given;
    scoped_lock(&session.lock);

    switch (given->kind) {
    case COMMAND_ATTACH_FIRECRACKER:
        session.api = command_take_fd(command, 0);
        return 0;
    case COMMAND_VMM_BOOT:
        return boot(command, err);
    case COMMAND_VMM_LOAD:
        return load(given->filled_slots, err);
    case COMMAND_VMM_ASK_STATE:
        return ask_state(&command->reply.result, err);
    case COMMAND_VMM_LIMIT:
        return limit(&given->rates, err);
    case COMMAND_VMM_PAUSE:
        return set_state("Paused", err);
    case COMMAND_VMM_RESUME:
        return resume(err);
    case COMMAND_VMM_SAVE_DEVICES:
        return save_devices(err);
    case COMMAND_VMM_SAVE_MEMORY:
        return save_memory(given->only_changes, &command->reply.result, err);
    case COMMAND_VMM_OPEN_PORT:
        return firecracker_connect_port(command->with.fds[0], GUEST_LINK_VSOCK_PORT,
                                        deadline_after(given->timeout_ms), err);
    default:
        return error_say(err, ENOTSUP, "Firecracker has no use for that command");
    }
}
