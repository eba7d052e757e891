/* The Firecracker driver. */

#include "keeper/monitor/vmm/firecracker_run.h"
#include "keeper/monitor/vmm/firecracker_save.h"
#include "keeper/worker/firecracker_api.h"
#include "lib/vmm/cpu.h"
#include "protocol/reasons.h"

#define OVERHEAD_MIB 64
#define FIXED_MOUNTS 6
#define GUEST_CID 3
#define START_TIMEOUT_MS 60000

/* The keyboard controller serves only to reset, which ends Firecracker. */
#define KERNEL_ARGUMENTS                                                                           \
    GUEST_KERNEL_ARGUMENTS " reboot=k berth.link=vsock " GUEST_DRIVES_ARE_RESIZED                  \
                           " i8042.noaux i8042.nomux i8042.nopnp i8042.dumbkbd cryptomgr.notests"

struct firecracker {
    int api;
    bool vsock_was_reset; /* since the guest last ran */
};

static struct firecracker *state_of(struct vmm *vmm)
{
    return vmm->state;
}

static int put(struct vmm *vmm, const char *path, json_t *body, struct error *err)
{
    return firecracker_call(state_of(vmm)->api, "PUT", path, body, NULL, err);
}

static int patch(struct vmm *vmm, const char *path, json_t *body, struct error *err)
{
    return firecracker_call(state_of(vmm)->api, "PATCH", path, body, NULL, err);
}

/* Firecracker takes no listening socket and gives no sign when it, or its guest, has made one. */
static int keep_trying(struct vmm *vmm, int (*attempt)(struct vmm *, int64_t, struct error *),
                       int timeout_ms, struct error *err)
{
    int64_t deadline = deadline_after(timeout_ms);

    for (long pause_us = 0;;) {
        int fd = attempt(vmm, deadline, err);
        if (fd != -ENOENT && fd != -ECONNREFUSED && fd != -ECONNRESET)
            return fd;
        if (jail_has_exited(&vmm->jail, 0))
            return error_say(err, ECONNRESET, "Firecracker exited");
        if (!deadline_left(deadline))
            return error_say(err, ETIMEDOUT, "%s", err->text);
        firecracker_back_off(&pause_us);
    }
}

static int try_api(struct vmm *vmm, int64_t deadline, struct error *err)
{
    return firecracker_run_connect(vmm->dir, FIRECRACKER_API_SOCKET, err);
}

static int open_api(struct vmm *vmm, struct error *err)
{
    struct firecracker *firecracker = vmm->state = alloc_zeroed(sizeof(*firecracker));

    firecracker->api = keep_trying(vmm, try_api, START_TIMEOUT_MS, err);
    return firecracker->api < 0 ? error_pass(err) : 0;
}

static int make_run_folder(int dir, struct error *err)
{
    auto_fd int run = folder_make(dir, FIRECRACKER_RUN_FOLDER, 0700, err);
    if (run < 0)
        return error_pass(err);

    auto_fd int placeholder =
        openat(run, FIRECRACKER_PLACEHOLDER, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return placeholder < 0 ? error_set(err, errno, "create " FIRECRACKER_PLACEHOLDER) : 0;
}

static const char *const drive_files[] = {
    FIRECRACKER_IMAGE,      FIRECRACKER_DISK,       FIRECRACKER_MODULES,    FIRECRACKER_VOLUME "0",
    FIRECRACKER_VOLUME "1", FIRECRACKER_VOLUME "2", FIRECRACKER_VOLUME "3", FIRECRACKER_VOLUME "4",
    FIRECRACKER_VOLUME "5", FIRECRACKER_VOLUME "6", FIRECRACKER_VOLUME "7", FIRECRACKER_UNDER,
};
_Static_assert(COUNT_OF(drive_files) == DRIVE_UNDER + 1, "a file each");

/* A read-only slot's empty mount point is its own placeholder. */
static int add_volume_mounts(const struct vmm_spec *spec, struct jail_mount *mounts,
                             struct error *err)
{
    for (int slot = 0; slot < GUEST_VOLUME_SLOTS; slot++) {
        const char *source = spec->volumes[slot];
        bool writable = slot < GUEST_WRITABLE_SLOTS;
        struct stat status;

        /* The VMM's user opens it itself. The folders above it keep other users out. */
        if (source && !writable &&
            (fstatat(spec->dir, source, &status, 0) < 0 ||
             (!(status.st_mode & S_IROTH) && fchmodat(spec->dir, source, 0644, 0) < 0)))
            return error_set(err, errno, "make %s readable", source);
        if (!source && writable)
            source = FIRECRACKER_RUN_FOLDER "/" FIRECRACKER_PLACEHOLDER;
        if (source)
            *mounts++ =
                (struct jail_mount){source, drive_files[DRIVE_FIRST_VOLUME + slot], writable};
    }
    if (spec->under)
        *mounts = (struct jail_mount){spec->under, FIRECRACKER_UNDER};
    return 0;
}

/* first and second are the kernel and the initramfs, or the memory and the state. */
static int spawn(struct vmm *vmm, const struct vmm_spec *spec, struct jail_mount first,
                 struct jail_mount second, struct error *err)
{
    struct jail_mount mounts[FIXED_MOUNTS + GUEST_VOLUME_SLOTS + 2] = {
        first,
        second,
        {spec->image, FIRECRACKER_IMAGE},
        {spec->modules, FIRECRACKER_MODULES},
        {spec->disk, FIRECRACKER_DISK, .writable = true},
        {FIRECRACKER_RUN_FOLDER, FIRECRACKER_RUN, .writable = true},
    };
    static const char program[] = "/" FIRECRACKER_PROGRAM;
    static const char socket[] = FIRECRACKER_RUN "/" FIRECRACKER_API_SOCKET;
    struct jail_plan plan = {
        .argv = (const char *const[]){program, "--api-sock", socket, "--level", "Warn", NULL},
        .mounts = mounts,
        .devices = (const char *const[]){"/dev/kvm", "/dev/net/tun", NULL},
        .largest_file = spec->memory_mib * MIB,
    };

    if (json_get_integer(spec->engine, "devices", 0) != FIRECRACKER_DEVICES_VERSION)
        return error_say(err, EPROTONOSUPPORT, "a newer berth made this VM; upgrade berth");
    if (make_run_folder(vmm->dir, err) < 0 ||
        add_volume_mounts(spec, mounts + FIXED_MOUNTS, err) < 0 ||
        driver_launch(vmm, spec, plan, OVERHEAD_MIB, err) < 0)
        return error_pass(err);
    return open_api(vmm, err);
}

static char *drive_path(int drive)
{
    return text_format("/drives/drive%d", drive);
}

static int add_drive(struct vmm *vmm, int drive, struct error *err)
{
    bool is_shared = drive == DRIVE_IMAGE || drive == DRIVE_MODULES ||
                     drive >= DRIVE_FIRST_VOLUME + GUEST_WRITABLE_SLOTS;
    auto_free char *path = drive_path(drive);

    /* Under the default cache type, a guest's flush would stop at the host's page cache. */
    return put(vmm, path,
               json_pack("{s:s, s:s, s:b, s:b, s:s}", "drive_id", strrchr(path, '/') + 1,
                         "path_on_host", drive_files[drive], "is_root_device", false,
                         "is_read_only", is_shared, "cache_type",
                         is_shared ? "Unsafe" : "Writeback"),
               err);
}

static int add_devices(struct vmm *vmm, const struct vmm_spec *spec, struct error *err)
{
    for (int drive = 0; drive < DRIVE_UNDER + (spec->under != NULL); drive++) {
        if (add_drive(vmm, drive, err) < 0)
            return error_pass(err);
    }
    if (put(vmm, "/network-interfaces/net",
            json_pack("{s:s, s:s, s:s}", "iface_id", "net", "host_dev_name", GUEST_TAP_NAME,
                      "guest_mac", GUEST_MAC),
            err) < 0)
        return error_pass(err);
    return put(vmm, "/vsock",
               json_pack("{s:i, s:s}", "guest_cid", GUEST_CID, "uds_path",
                         FIRECRACKER_RUN "/" FIRECRACKER_LINK_SOCKET),
               err);
}

static int firecracker_boot(struct vmm *vmm, const struct vmm_spec *spec, struct error *err)
{
    auto_json json_t *cpu = NULL;

    if (cpu_firecracker_template(&cpu, err) < 0 || firecracker_save_prepare_boot(vmm, err) < 0 ||
        spawn(vmm, spec, (struct jail_mount){spec->kernel, FIRECRACKER_KERNEL},
              (struct jail_mount){spec->initramfs, FIRECRACKER_INITRAMFS}, err) < 0)
        return error_pass(err);
    if (put(vmm, "/machine-config",
            json_pack("{s:i, s:i, s:b}", "vcpu_count", spec->vcpus, "mem_size_mib",
                      spec->memory_mib, "track_dirty_pages", true),
            err) < 0 ||
        put(vmm, "/cpu-config", take_pointer(cpu), err) < 0)
        return error_pass(err);
    if (put(vmm, "/boot-source",
            json_pack("{s:s, s:s, s:s}", "kernel_image_path", FIRECRACKER_KERNEL, "initrd_path",
                      FIRECRACKER_INITRAMFS, "boot_args", KERNEL_ARGUMENTS),
            err) < 0 ||
        add_devices(vmm, spec, err) < 0)
        return error_pass(err);
    return put(vmm, "/actions", json_pack("{s:s}", "action_type", "InstanceStart"), err);
}

/* The guest still knows the size of what was in each slot at its boot. It cannot probe a drive
 * again, since Firecracker resets no device, so it is told that the size has changed. */
static int announce_volumes(struct vmm *vmm, const struct vmm_spec *spec, struct error *err)
{
    for (int slot = 0; slot < GUEST_VOLUME_SLOTS; slot++) {
        int drive = DRIVE_FIRST_VOLUME + slot;
        auto_free char *path = drive_path(drive);

        if (spec->volumes[slot] && patch(vmm, path,
                                         json_pack("{s:s, s:s}", "drive_id", strrchr(path, '/') + 1,
                                                   "path_on_host", drive_files[drive]),
                                         err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int firecracker_restore(struct vmm *vmm, const struct vmm_spec *spec, const char *snapshot,
                               struct error *err)
{
    auto_free char *memory = text_format("%s/memory", snapshot);
    auto_free char *state = text_format("%s/state", snapshot);

    if (spawn(vmm, spec, (struct jail_mount){memory, FIRECRACKER_MEMORY},
              (struct jail_mount){state, FIRECRACKER_STATE}, err) < 0)
        return error_pass(err);
    state_of(vmm)->vsock_was_reset = true;
    if (put(vmm, "/snapshot/load",
            json_pack("{s:s, s:{s:s, s:s}}", "snapshot_path", FIRECRACKER_STATE, "mem_backend",
                      "backend_type", "File", "backend_path", FIRECRACKER_MEMORY),
            err) < 0)
        return error_refuse(err, EBADMSG, REASON_SNAPSHOT_DAMAGED, "%s", err->text);
    return announce_volumes(vmm, spec, err);
}

static int firecracker_adopt(struct vmm *vmm, bool *ret_paused, struct error *err)
{
    auto_json json_t *instance = NULL;

    if (open_api(vmm, err) < 0 ||
        firecracker_call(state_of(vmm)->api, "GET", "/", NULL, &instance, err) < 0)
        return error_pass(err);
    *ret_paused = text_equal(json_get_text(instance, "state", ""), "Paused");
    if (!*ret_paused && !text_equal(json_get_text(instance, "state", ""), "Running"))
        return error_say(err, ESRCH, "its start was cut short");
    return 0;
}

static int try_link(struct vmm *vmm, int64_t deadline, struct error *err)
{
    auto_fd int fd = firecracker_run_connect(vmm->dir, FIRECRACKER_LINK_SOCKET, err);

    if (fd < 0 || firecracker_connect_port(fd, GUEST_LINK_VSOCK_PORT, deadline, err) < 0)
        return error_pass(err);
    return take_fd(&fd);
}

static int firecracker_open_link(struct vmm *vmm, int timeout_ms, struct error *err)
{
    return keep_trying(vmm, try_link, timeout_ms, err);
}

static int firecracker_pause(struct vmm *vmm, struct error *err)
{
    return patch(vmm, "/vm", json_pack("{s:s}", "state", "Paused"), err);
}

/* After a resume, 1.16.1 holds vsock traffic back until the guest acknowledges a reset, but only a
 * snapshot sends one. A snapshot to a path that cannot be opened sends it too, and stops before it
 * writes memory or clears the log of changed pages. */
static void reset_vsock(struct vmm *vmm)
{
    struct error expected;

    (void)put(
        vmm, "/snapshot/create",
        json_pack("{s:s, s:s}", "snapshot_path", "/none/state", "mem_file_path", "/none/memory"),
        &expected);
}

static int firecracker_resume(struct vmm *vmm, struct error *err)
{
    if (!state_of(vmm)->vsock_was_reset)
        reset_vsock(vmm);
    state_of(vmm)->vsock_was_reset = false;
    return patch(vmm, "/vm", json_pack("{s:s}", "state", "Resumed"), err);
}

static int save(struct vmm *vmm, int folder, int ahead, struct error *err)
{
    if (firecracker_save(vmm, state_of(vmm)->api, folder, ahead, err) < 0)
        return error_pass(err);
    state_of(vmm)->vsock_was_reset = true;
    return 0;
}

/* A size of 0 lifts the limit. */
static json_t *bucket(int64_t each_second)
{
    return json_pack("{s:I, s:i}", "size", (json_int_t)each_second, "refill_time", 1000);
}

static int firecracker_limit(struct vmm *vmm, const struct vmm_rates *rates, struct error *err)
{
    _Static_assert(DRIVE_DISK == 1, "the disk's id is spelled out below");

    if (patch(vmm, "/drives/drive1",
              json_pack("{s:s, s:{s:o, s:o}}", "drive_id", "drive1", "rate_limiter", "bandwidth",
                        bucket(rates->disk_bytes), "ops", bucket(rates->disk_operations)),
              err) < 0)
        return error_pass(err);
    return patch(vmm, "/network-interfaces/net",
                 json_pack("{s:s, s:{s:o}, s:{s:o}}", "iface_id", "net", "rx_rate_limiter",
                           "bandwidth", bucket(rates->network_bytes), "tx_rate_limiter",
                           "bandwidth", bucket(rates->network_bytes)),
                 err);
}

static void firecracker_release(struct vmm *vmm)
{
    auto_free struct firecracker *firecracker = take_pointer(vmm->state);

    if (firecracker)
        close_fd(&firecracker->api);
}

const struct vmm_driver firecracker_driver = {
    .name = "firecracker",
    .memory_file = FIRECRACKER_MEMORY,
    .pause_cuts_link = true,
    .boot = firecracker_boot,
    .restore = firecracker_restore,
    .adopt = firecracker_adopt,
    .open_link = firecracker_open_link,
    .pause = firecracker_pause,
    .resume = firecracker_resume,
    .save_ahead = firecracker_save_ahead,
    .save = save,
    .limit = firecracker_limit,
    .release = firecracker_release,
};
