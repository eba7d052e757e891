/* The monitor's half of the Firecracker driver. */
#include "keeper/monitor/vmm/firecracker.h"

#include "keeper/monitor/vmm/firecracker_run.h"
#include "keeper/monitor/vmm/firecracker_save.h"
#include "lib/vmm/cpu.h"
#include "protocol/keeper/folder.h"

#define OVERHEAD_MIB 64
#define FIXED_MOUNTS 6
#define START_TIMEOUT_MS 60000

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
    auto_fd int api = keep_trying(vmm, try_api, START_TIMEOUT_MS, err);

    return api < 0 ? api
                   : driver_command(vmm, (struct keeper_command){COMMAND_ATTACH_FIRECRACKER},
                                    FD_LIST(api), NULL, err);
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

/* A read-only slot's empty mount point is its own placeholder. */
static int add_volume_mounts(const struct vmm_spec *spec, struct jail_mount *mounts,
                             struct error *err)
{
    for (int slot = 0; slot < GUEST_VOLUME_SLOTS; slot++) {
        const char *source = spec->files.volumes[slot];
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
            *mounts++ = (struct jail_mount){
                source, firecracker_drive_file(DRIVE_FIRST_VOLUME + slot), writable};
    }
    if (spec->files.under)
        *mounts = (struct jail_mount){spec->files.under, FIRECRACKER_UNDER};
    return 0;
}

/* first and second are the kernel and the initramfs, or the memory and the state. */
static int spawn(struct vmm *vmm, const struct vmm_spec *spec, struct jail_mount first,
                 struct jail_mount second, struct error *err)
{
    struct jail_mount mounts[FIXED_MOUNTS + GUEST_VOLUME_SLOTS + 2] = {
        first,
        second,
        {spec->files.image, FIRECRACKER_IMAGE},
        {spec->files.modules, FIRECRACKER_MODULES},
        {SANDBOX_DISK, FIRECRACKER_DISK, .writable = true},
        {FIRECRACKER_RUN_FOLDER, FIRECRACKER_RUN, .writable = true},
    };
    static const char program[] = "/" FIRECRACKER_PROGRAM;
    static const char socket[] = FIRECRACKER_RUN "/" FIRECRACKER_API_SOCKET;
    struct jail_plan plan = {
        .argv = (const char *const[]){program, "--api-sock", socket, "--level", "Warn", NULL},
        .mounts = mounts,
        .devices = (const char *const[]){"/dev/kvm", "/dev/net/tun", NULL},
        .largest_file = vmm->memory_bytes,
    };

    if (spec->machine->vmm.devices != FIRECRACKER_DEVICES_VERSION)
        return error_say(err, EPROTONOSUPPORT, "a newer berth made this VM; upgrade berth");
    if (make_run_folder(vmm->dir, err) < 0 ||
        add_volume_mounts(spec, mounts + FIXED_MOUNTS, err) < 0 ||
        driver_launch(vmm, spec, plan, err) < 0)
        return error_pass(err);
    return open_api(vmm, err);
}

/* Returns a file with the CPU's configuration. */
static int describe_cpu(struct error *err)
{
    auto_arena struct arena arena = {0};
    struct firecracker_cpu_config cpu = {0};

    if (cpu_firecracker_config(&arena, &cpu, err) < 0)
        return error_pass(err);

    int file =
        memory_file_new(bytes_of_text(message_text(firecracker_cpu_config_message(&cpu), &arena)));
    return file < 0 ? error_set(err, file, "describe the CPU") : file;
}

static int firecracker_boot(struct vmm *vmm, const struct vmm_spec *spec, struct error *err)
{
    struct keeper_command boot = {COMMAND_VMM_BOOT, .size = spec->machine->size,
                                  .has_under = spec->files.under};
    auto_fd int cpu = describe_cpu(err);

    if (cpu < 0 || firecracker_save_prepare_boot(vmm, err) < 0 ||
        spawn(vmm, spec, (struct jail_mount){spec->files.kernel, FIRECRACKER_KERNEL},
              (struct jail_mount){spec->files.initramfs, FIRECRACKER_INITRAMFS}, err) < 0)
        return error_pass(err);
    return driver_command(vmm, boot, FD_LIST(cpu), NULL, err);
}

static int firecracker_restore(struct vmm *vmm, const struct vmm_spec *spec, const char *snapshot,
                               struct error *err)
{
    auto_free char *memory = text_format("%s/memory", snapshot);
    auto_free char *state = text_format("%s/state", snapshot);
    struct keeper_command load = {COMMAND_VMM_LOAD};

    if (spawn(vmm, spec, (struct jail_mount){memory, FIRECRACKER_MEMORY},
              (struct jail_mount){state, FIRECRACKER_STATE}, err) < 0)
        return error_pass(err);
    for (int slot = 0; slot < GUEST_VOLUME_SLOTS; slot++)
        load.filled_slots |= spec->files.volumes[slot] ? 1U << slot : 0;

    int result = driver_command(vmm, load, NO_FDS, NULL, err);
    return result == -EBADMSG ? error_refuse(err, EBADMSG, REASON_SNAPSHOT_DAMAGED, "%s", err->text)
                              : result;
}

static int try_link(struct vmm *vmm, int64_t deadline, struct error *err)
{
    struct keeper_command join = {COMMAND_VMM_OPEN_PORT, .timeout_ms = deadline_left(deadline)};
    auto_fd int fd = firecracker_run_connect(vmm->dir, FIRECRACKER_LINK_SOCKET, err);

    if (fd < 0 || child_call(vmm->worker->child, join, FD_LIST(fd), NULL, err) < 0)
        return error_pass(err);
    return take_fd(&fd);
}

static int firecracker_open_link(struct vmm *vmm, int timeout_ms, struct error *err)
{
    return keep_trying(vmm, try_link, timeout_ms, err);
}

const struct vmm_driver firecracker_driver = {
    .name = VMM_FIRECRACKER,
    .memory_file = FIRECRACKER_MEMORY,
    .pause_cuts_link = true,
    .timeout_ms = FIRECRACKER_TIMEOUT_MS,
    .overhead_mib = OVERHEAD_MIB,
    .boot = firecracker_boot,
    .restore = firecracker_restore,
    .attach = open_api,
    .open_link = firecracker_open_link,
    .save_ahead = firecracker_save_ahead,
    .save = firecracker_save,
};
