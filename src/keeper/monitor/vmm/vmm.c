#include "keeper/monitor/vmm/vmm.h"

#include <signal.h>

#include "keeper/monitor/vmm/firecracker.h"
#include "keeper/monitor/vmm/qemu.h"
#include "lib/vmm/accel.h"
#include "lib/vmm/vmm.h"

#define EXIT_GRACE_MS 1000
#define CONNECT_ATTEMPTS 5

static const struct vmm_driver *driver_for(const struct machine *machine)
{
    return text_equal(machine->vmm.vmm, VMM_FIRECRACKER) ? &firecracker_driver : &qemu_driver;
}

struct cgroup_limits vmm_limits_for(const struct machine *machine)
{
    return driver_limits(driver_for(machine), machine);
}

static int vmm_new(const struct vmm_spec *spec, struct vmm **ret, struct error *err)
{
    const struct vmm_driver *driver = driver_for(spec->machine);

    if (!text_equal(driver->name, spec->machine->vmm.vmm))
        return error_say(err, ENOTSUP, "this berth has no driver for the VMM \"%s\"",
                         spec->machine->vmm.vmm);
    *ret = alloc_zeroed(sizeof(**ret));
    **ret = (struct vmm){driver,           spec->dir,
                         spec->worker,     spec->machine->size.memory_mib * MIB,
                         .jail.pidfd = -1, .first_link = -1};
    return 0;
}

/* Leaves the VM itself alone. */
static void vmm_free(struct vmm *vmm)
{
    close_fd(&vmm->first_link);
    close_fd(&vmm->jail.pidfd);
    free(vmm);
}

static void append_log(struct vmm *vmm, struct error *err)
{
    struct keeper_reply quote;
    struct error ignored;

    if (child_call(vmm->worker->child, (struct keeper_command){COMMAND_QUOTE_CONSOLE}, NO_FDS,
                   &quote, &ignored) == 0 &&
        *quote.text) {
        auto_free char *text = text_format("%s; it printed: %s", err->text, quote.text);
        text_set(err->text, sizeof(err->text), text);
    }
}

static int check_machine(const struct machine *machine, struct error *err)
{
    long long vcpus = machine->size.vcpus, memory_mib = machine->size.memory_mib;

    if (vcpus < 1 || vcpus > MACHINE_MOST_VCPUS)
        return error_say(err, EINVAL, "a VM has 1 to %d CPUs, not %lld", MACHINE_MOST_VCPUS, vcpus);
    if (memory_mib < MACHINE_LEAST_MEMORY_MIB || memory_mib > (long long)MACHINE_MOST_MEMORY_MIB)
        return error_say(err, EINVAL, "a VM has %d to %d MiB of memory, not %lld",
                         MACHINE_LEAST_MEMORY_MIB, MACHINE_MOST_MEMORY_MIB, memory_mib);
    /* The build may come from a snapshot that another host made. */
    if (vmm_build_uses_kvm(&machine->vmm) && !accel_cpu_virtualizes())
        return error_say(err, ENOTSUP, "this VM needs KVM, and the CPU has no vmx or svm flag");
    return 0;
}

static int start(const struct vmm_spec *spec, const char *snapshot, struct vmm **ret,
                 struct error *err)
{
    struct vmm *vmm;

    if (check_machine(spec->machine, err) < 0 || vmm_new(spec, &vmm, err) < 0)
        return error_pass(err);
    if ((snapshot ? vmm->driver->restore(vmm, spec, snapshot, err)
                  : vmm->driver->boot(vmm, spec, err)) < 0) {
        (void)jail_has_exited(&vmm->jail, EXIT_GRACE_MS);
        append_log(vmm, err);
        vmm_destroy(vmm);
        return error_pass(err);
    }
    *ret = vmm;
    return 0;
}

int vmm_boot(const struct vmm_spec *spec, struct vmm **ret, struct error *err)
{
    return start(spec, NULL, ret, err) < 0 ? error_wrap(err, "boot the VM") : 0;
}

/* The VMM's user opens these itself. The folders above them keep other users out. */
static int check_saved_file(int dir, const char *snapshot, const char *name, int64_t size,
                            struct error *err)
{
    auto_free char *path = text_format("%s/%s", snapshot, name);
    struct stat status;

    if (fstatat(dir, path, &status, 0) < 0)
        return errno == ENOENT
                   ? error_refuse(err, EBADMSG, REASON_SNAPSHOT_DAMAGED, "%s is missing", path)
                   : error_set(err, errno, "open %s", path);
    if (size && status.st_size != size)
        return error_refuse(err, EBADMSG, REASON_SNAPSHOT_DAMAGED, "%s has %lld bytes, not %lld",
                            path, (long long)status.st_size, (long long)size);
    if (!(status.st_mode & S_IROTH) && fchmodat(dir, path, 0444, 0) < 0)
        return error_set(err, errno, "make %s readable", path);
    return 0;
}

int vmm_restore(const struct vmm_spec *spec, const char *snapshot, struct vmm **ret,
                struct error *err)
{
    if (check_saved_file(spec->dir, snapshot, "memory", spec->machine->size.memory_mib * MIB, err) <
            0 ||
        check_saved_file(spec->dir, snapshot, "state", 0, err) < 0 ||
        start(spec, snapshot, ret, err) < 0)
        return error_wrap(err, "restore the VM");
    return 0;
}

int vmm_adopt(const struct vmm_spec *spec, struct vmm **ret, struct namespaces *ret_namespaces,
              bool *ret_paused, struct error *err)
{
    struct keeper_reply state;
    struct vmm *vmm;

    if (vmm_new(spec, &vmm, err) < 0)
        return error_pass(err);
    if (jail_find(vmm->dir, &vmm->jail, err) < 0 || vmm_signal(&vmm->jail, SIGCONT, err) < 0 ||
        vmm->driver->attach(vmm, err) < 0 ||
        driver_command(vmm, (struct keeper_command){COMMAND_VMM_ASK_STATE}, NO_FDS, &state, err) <
            0 ||
        jail_namespaces(&vmm->jail, ret_namespaces, err) < 0) {
        if (vmm->jail.pidfd >= 0 && jail_has_exited(&vmm->jail, EXIT_GRACE_MS))
            (void)error_say(err, ESRCH, "the VMM is gone");
        vmm_free(vmm);
        return error_wrap(err, "adopt the VM");
    }
    *ret_paused = state.result.is_paused;
    *ret = vmm;
    return 0;
}

int vmm_connect_link(struct vmm *vmm, int timeout_ms, struct error *err)
{
    int64_t deadline = deadline_after(timeout_ms);
    int result = -ECONNRESET;

    /* A guest that has just resumed may reset a pipe that was opened a moment too soon. */
    for (int attempt = 0; attempt < CONNECT_ATTEMPTS && result == -ECONNRESET; attempt++) {
        auto_fd int pipe = vmm->first_link >= 0
                               ? take_fd(&vmm->first_link)
                               : vmm->driver->open_link(vmm, deadline_left(deadline), err);
        if (pipe < 0)
            return error_pass(err);

        struct keeper_command command = {COMMAND_CONNECT_LINK,
                                         .timeout_ms = deadline_left(deadline)};
        result = child_call(vmm->worker->child, command, FD_LIST(pipe), NULL, err);
    }
    return result;
}

bool vmm_pause_cuts_link(const struct vmm *vmm)
{
    return vmm->driver->pause_cuts_link;
}

int vmm_limit(struct vmm *vmm, const struct vmm_rates *rates, struct error *err)
{
    struct keeper_command command = {COMMAND_VMM_LIMIT, .rates = *rates};

    return driver_command(vmm, command, NO_FDS, NULL, err) < 0
               ? error_wrap(err, "limit the VM's I/O")
               : 0;
}

int vmm_pause(struct vmm *vmm, struct error *err)
{
    struct keeper_command command = {COMMAND_VMM_PAUSE};

    return driver_command(vmm, command, NO_FDS, NULL, err) < 0 ? error_wrap(err, "pause the VM")
                                                               : 0;
}

int vmm_resume(struct vmm *vmm, struct error *err)
{
    struct keeper_command command = {COMMAND_VMM_RESUME, .resume_number = ++vmm->resume_count};

    return driver_command(vmm, command, NO_FDS, NULL, err) < 0 ? error_wrap(err, "resume the VM")
                                                               : 0;
}

bool vmm_can_stall(const struct vmm *vmm)
{
    return vmm->driver->can_stall;
}

bool vmm_has_stalled(const struct vmm *vmm)
{
    return vmm_can_stall(vmm) && vmm->worker->stalled_after == vmm->resume_count;
}

int vmm_save_ahead(struct vmm *vmm, int folder)
{
    struct error ignored;
    int ahead = vmm->driver->save_ahead(vmm, folder, &ignored);

    return ahead < 0 ? -1 : ahead;
}

int vmm_save(struct vmm *vmm, int folder, int ahead, struct error *err)
{
    if (vmm->driver->save(vmm, folder, ahead, err) == 0)
        return 0;
    (void)unlinkat(folder, "memory", 0);
    (void)unlinkat(folder, "state", 0);
    return error_wrap(err, "save the VM");
}

const struct jail *vmm_process(const struct vmm *vmm)
{
    return &vmm->jail;
}

void vmm_explain(struct vmm *vmm, struct error *ret)
{
    if (jail_exited_cleanly(&vmm->jail))
        (void)error_refuse(ret, ESRCH, REASON_VM_EXITED, "the guest shut down or panicked");
    else if (jail_has_exited(&vmm->jail, 0))
        (void)error_say(ret, ESRCH, "the VMM has exited");
    else
        (void)error_say(ret, ETIMEDOUT, "the VMM is still running");
    append_log(vmm, ret);
}

void vmm_destroy(struct vmm *vmm)
{
    if (!vmm)
        return;
    jail_kill(&vmm->jail);
    vmm_free(vmm);
}
