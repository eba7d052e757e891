#include "lib/vmm/vmm.h"

#include <signal.h>
#include <sys/pidfd.h>

#include <time.h>

#include "keeper/monitor/vmm/driver.h"
#include "keeper/worker/console.h"
#include "lib/vmm/accel.h"
#include "lib/vmm/memory_image.h"
#include "protocol/reasons.h"

/* Beyond the vCPUs: the threads that emulate devices and do their I/O. */
#define EXTRA_CPU_PERCENT 50
#define EXTRA_THREADS 128
/* The host's page tables, and KVM's, grow with the guest. */
#define PAGE_TABLE_SHARE 64
#define QUOTED_LOG 400
#define EXIT_GRACE_MS 1000

static const struct vmm_driver *const drivers[] = {&firecracker_driver, &qemu_driver};

static int vmm_new(const struct vmm_spec *spec, struct vmm **ret, struct error *err)
{
    const char *name = json_get_text(spec->engine, "vmm", "");
    const struct vmm_driver *driver = NULL;

    for (size_t i = 0; i < COUNT_OF(drivers); i++) {
        if (text_equal(drivers[i]->name, name))
            driver = drivers[i];
    }
    if (!driver)
        return error_say(err, ENOTSUP, "this berth has no driver for the VMM \"%s\"", name);

    int dir = folder_open(spec->dir, ".", err);
    if (dir < 0)
        return error_pass(err);
    *ret = alloc_zeroed(sizeof(**ret));
    **ret = (struct vmm){
        .driver = driver, .dir = dir, .memory_mib = spec->memory_mib, .jail.pidfd = -1};
    return 0;
}

/* Leaves the VM itself alone. */
static void vmm_free(struct vmm *vmm)
{
    vmm->driver->release(vmm);
    console_stop(vmm->console);
    close_fd(&vmm->jail.pidfd);
    close_fd(&vmm->dir);
    free(vmm);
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
                  int overhead_mib, struct error *err)
{
    auto_free char *root = text_format("../../" ENGINES_FOLDER "/%s/" ENGINE_ROOT,
                                       json_get_text(spec->engine, "files", ""));
    int64_t memory = spec->memory_mib * MIB;

    if (!file_exists(vmm->dir, root))
        return error_say(err, ENOENT, "the VMM that this VM needs is missing: %s", root);
    if (allow_size_of(vmm->dir, spec->disk, &plan, err) < 0)
        return error_pass(err);
    for (int slot = 0; slot < GUEST_WRITABLE_SLOTS; slot++) {
        if (spec->volumes[slot] && allow_size_of(vmm->dir, spec->volumes[slot], &plan, err) < 0)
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
    plan.limits = (struct cgroup_limits){
        .memory_bytes = memory + memory / PAGE_TABLE_SHARE + overhead_mib * MIB,
        .cpu_percent = 100 * spec->vcpus + EXTRA_CPU_PERCENT,
        .threads = spec->vcpus + EXTRA_THREADS,
    };
    return jail_start(&plan, &vmm->jail, err);
}

int driver_copy_memory(struct vmm *vmm, int folder, struct error *err)
{
    return memory_image_save(&vmm->jail, vmm->driver->memory_file, vmm->memory_mib * MIB, folder,
                             "memory", err);
}

int driver_finish_memory(struct vmm *vmm, int folder, int ahead, struct error *err)
{
    if (ahead >= 0)
        return memory_image_amend(&vmm->jail, vmm->driver->memory_file, vmm->memory_mib * MIB,
                                  ahead, err);

    auto_fd int image = driver_copy_memory(vmm, folder, err);
    return image < 0 ? image : 0;
}

static void append_log(struct vmm *vmm, struct error *err)
{
    auto_buffer struct buffer tail = {0};

    if (vmm->console)
        console_tail(vmm->console, QUOTED_LOG, &tail);
    if (tail.len) {
        auto_free char *text = text_format("%s; it printed: %s", err->text, buffer_text(&tail));
        text_set(err->text, sizeof(err->text), text);
    }
}

static int check_spec(const struct vmm_spec *spec, struct error *err)
{
    if (spec->vcpus < 1 || spec->vcpus > MACHINE_MOST_VCPUS)
        return error_say(err, EINVAL, "a VM has 1 to %d CPUs, not %d", MACHINE_MOST_VCPUS,
                         spec->vcpus);
    if (spec->memory_mib < MACHINE_LEAST_MEMORY_MIB || spec->memory_mib > MACHINE_MOST_MEMORY_MIB)
        return error_say(err, EINVAL, "a VM has %d to %d MiB of memory, not %d",
                         MACHINE_LEAST_MEMORY_MIB, MACHINE_MOST_MEMORY_MIB, spec->memory_mib);
    /* The engine may come from a snapshot that another host made. */
    if (engine_uses_kvm(spec->engine) && !accel_cpu_virtualizes())
        return error_say(err, ENOTSUP, "this VM needs KVM, and the CPU has no vmx or svm flag");
    return 0;
}

static int start(const struct vmm_spec *spec, const char *snapshot, struct vmm **ret,
                 struct error *err)
{
    struct vmm *vmm;

    if (check_spec(spec, err) < 0 || vmm_new(spec, &vmm, err) < 0)
        return error_pass(err);
    if (file_exists(vmm->dir, VM_FOLDER))
        jail_sweep(vmm->dir);

    int result = mkdirat(vmm->dir, VM_FOLDER, 0700) < 0
                     ? error_set(err, errno, "create folder " VM_FOLDER)
                     : console_start(vmm->dir, &vmm->console, err);
    if (result == 0)
        result = snapshot ? vmm->driver->restore(vmm, spec, snapshot, err)
                          : vmm->driver->boot(vmm, spec, err);
    if (result < 0) {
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
    if (check_saved_file(spec->dir, snapshot, "memory", spec->memory_mib * MIB, err) < 0 ||
        check_saved_file(spec->dir, snapshot, "state", 0, err) < 0 ||
        start(spec, snapshot, ret, err) < 0)
        return error_wrap(err, "restore the VM");
    return 0;
}

static int send_signal(const struct jail *jail, int number, struct error *err)
{
    return pidfd_send_signal(jail->pidfd, number, NULL, 0) < 0
               ? error_set(err, errno, "signal the VMM")
               : 0;
}

int vmm_stop_until_adopted(int dir, struct error *err)
{
    struct jail jail;

    if (jail_find(dir, &jail, err) < 0)
        return error_pass(err);
    int result = send_signal(&jail, SIGSTOP, err);
    close_fd(&jail.pidfd);
    return result;
}

int vmm_adopt(const struct vmm_spec *spec, struct vmm **ret, struct namespaces *ret_namespaces,
              bool *ret_paused, struct error *err)
{
    struct vmm *vmm;

    if (vmm_new(spec, &vmm, err) < 0)
        return error_pass(err);
    if (jail_find(vmm->dir, &vmm->jail, err) < 0 ||
        console_start(vmm->dir, &vmm->console, err) < 0 ||
        send_signal(&vmm->jail, SIGCONT, err) < 0 || vmm->driver->adopt(vmm, ret_paused, err) < 0 ||
        jail_namespaces(&vmm->jail, ret_namespaces, err) < 0) {
        if (vmm->jail.pidfd >= 0 && jail_has_exited(&vmm->jail, EXIT_GRACE_MS))
            (void)error_say(err, ESRCH, "the VMM is gone");
        vmm_free(vmm);
        return error_wrap(err, "adopt the VM");
    }
    *ret = vmm;
    return 0;
}

int vmm_open_link(struct vmm *vmm, int timeout_ms, struct error *err)
{
    return vmm->driver->open_link(vmm, timeout_ms, err);
}

bool vmm_pause_cuts_link(const struct vmm *vmm)
{
    return vmm->driver->pause_cuts_link;
}

int vmm_limit(struct vmm *vmm, const struct vmm_rates *rates, struct error *err)
{
    return vmm->driver->limit(vmm, rates, err) < 0 ? error_wrap(err, "limit the VM's I/O") : 0;
}

int vmm_pause(struct vmm *vmm, struct error *err)
{
    return vmm->driver->pause(vmm, err) < 0 ? error_wrap(err, "pause the VM") : 0;
}

int vmm_resume(struct vmm *vmm, struct error *err)
{
    return vmm->driver->resume(vmm, err) < 0 ? error_wrap(err, "resume the VM") : 0;
}

bool vmm_can_stall(const struct vmm *vmm)
{
    return vmm->driver->has_stalled;
}

bool vmm_has_stalled(struct vmm *vmm)
{
    return vmm_can_stall(vmm) && vmm->driver->has_stalled(vmm);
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

int vmm_exit_fd(const struct vmm *vmm)
{
    return vmm->jail.pidfd;
}

int vmm_halt_fd(const struct vmm *vmm)
{
    return console_halt_fd(vmm->console);
}

bool vmm_filesystem_has_failed(const struct vmm *vmm)
{
    return console_has_shown_failure(vmm->console);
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

static int measure(const struct jail *jail, struct vmm_usage *ret, struct error *err)
{
    auto_fd int statm = jail_open_proc(jail, "statm", err);
    auto_buffer struct buffer text = {0};
    struct timespec used;
    clockid_t clock;

    if (statm < 0)
        return error_pass(err);
    if (io_read_to_end(statm, KIB, &text) < 0 || clock_getcpuclockid(jail->pid, &clock) != 0 ||
        clock_gettime(clock, &used) < 0)
        return error_say(err, ESRCH, "the VMM is gone");

    char *rest;
    (void)strtoll(buffer_text(&text), &rest, 10);
    int64_t resident_pages = strtoll(rest, &rest, 10);
    int64_t shared_pages = strtoll(rest, &rest, 10);
    ret->cpu_usec = used.tv_sec * 1000000 + used.tv_nsec / 1000;
    ret->memory_bytes = (resident_pages - shared_pages) * getpagesize();
    return 0;
}

int vmm_usage(struct vmm *vmm, struct vmm_usage *ret, struct error *err)
{
    return measure(&vmm->jail, ret, err);
}

int vmm_usage_in(int dir, struct vmm_usage *ret, struct error *err)
{
    struct jail jail;

    if (jail_find(dir, &jail, err) < 0)
        return error_pass(err);
    int result = measure(&jail, ret, err);
    close_fd(&jail.pidfd);
    return result;
}

void vmm_destroy(struct vmm *vmm)
{
    if (!vmm)
        return;
    jail_kill(&vmm->jail);
    console_stop(take_pointer(vmm->console));
    jail_sweep(vmm->dir);
    vmm_free(vmm);
}

void vmm_sweep(int dir)
{
    jail_sweep(dir);
}
