#include "keeper/monitor/vmm/driver.h"

#include "lib/vmm/engine_files.h"
#include "lib/vmm/memory_image.h"
#include "protocol/keeper/folder.h"

/* Beyond the vCPUs: the threads that emulate devices and do their I/O. */
#define EXTRA_CPU_PERCENT 50
#define EXTRA_THREADS 128
/* The host's page tables, and KVM's, grow with the guest. */
#define PAGE_TABLE_SHARE 64

struct cgroup_limits driver_limits(const struct vmm_driver *driver, const struct machine *machine)
{
    int overhead_mib =
        vmm_build_uses_kvm(&machine->vmm) ? driver->overhead_mib : driver->emulated_overhead_mib;
    int64_t memory = machine->size.memory_mib * MIB;

    return (struct cgroup_limits){
        .memory_bytes = memory + memory / PAGE_TABLE_SHARE + overhead_mib * MIB,
        .cpu_percent = 100 * (int)machine->size.vcpus + EXTRA_CPU_PERCENT,
        .threads = (int)machine->size.vcpus + EXTRA_THREADS,
    };
}

static int allow_size_of(int dir, const char *drive, struct jail_plan *plan, struct error *err)
{
    struct stat status;

    if (fstatat(dir, drive, &status, 0) < 0)
        return error_set(err, errno, "open %s", drive);
    if (plan->largest_file < status.st_size)
        plan->largest_file = status.st_size;
    return 0;
}

int driver_launch(struct vmm *vmm, const struct vmm_spec *spec, struct jail_plan plan,
                  struct error *err)
{
    auto_free char *root =
        text_format("../../" ENGINES_FOLDER "/%s/" ENGINE_ROOT, spec->machine->vmm.files);

    if (!file_exists(vmm->dir, root))
        return error_say(err, ENOENT, "the VMM that this VM needs is missing: %s", root);
    if (allow_size_of(vmm->dir, SANDBOX_DISK, &plan, err) < 0)
        return error_pass(err);
    for (int slot = 0; slot < GUEST_WRITABLE_SLOTS; slot++) {
        if (spec->files.volumes[slot] &&
            allow_size_of(vmm->dir, spec->files.volumes[slot], &plan, err) < 0)
            return error_pass(err);
    }
    /* For reading too, so that the pipe is not broken while there is no keeper. Firecracker logs
     * each SIGPIPE to this same pipe, and would do nothing else from then on. */
    auto_fd int output = console_open_writer(vmm->dir, O_RDWR, err);
    if (output < 0)
        return error_pass(err);

    plan.dir = vmm->dir;
    plan.root = root;
    plan.namespaces = spec->namespaces;
    plan.output = output;
    plan.ends_with_thread = spec->ends_with_thread;
    plan.cgroup = spec->cgroup;
    plan.most_threads = driver_limits(vmm->driver, spec->machine).threads;
    return jail_start(&plan, &vmm->jail, err);
}

int driver_copy_memory(struct vmm *vmm, int folder, struct error *err)
{
    return memory_image_save(&vmm->jail, vmm->driver->memory_file, vmm->memory_bytes, folder,
                             "memory", err);
}

int driver_finish_memory(struct vmm *vmm, int folder, int ahead, struct error *err)
{
    if (ahead >= 0)
        return memory_image_amend(&vmm->jail, vmm->driver->memory_file, vmm->memory_bytes, ahead,
                                  err);

    auto_fd int image = driver_copy_memory(vmm, folder, err);
    return image < 0 ? image : 0;
}

int driver_command(struct vmm *vmm, struct keeper_command command, struct fd_list fds,
                   struct keeper_reply *ret, struct error *err)
{
    command.timeout_ms = vmm->driver->timeout_ms;
    return child_call(vmm->worker->child, command, fds, ret, err);
}
