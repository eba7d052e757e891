/* lease_follower.c pauses the guest when the lease ends. A guest can hold that up, and a worker or
 * a VMM that it has taken over can claim a pause that never happened. So a thread here, which waits
 * for none of them, nor for the lifecycle lock or the disk, closes the network and stops the VMM by
 * a signal if the guest is not paused a moment later, or if the VMM goes on using the CPU. */
#include "keeper/monitor/fence.h"

#include <signal.h>
#include <sys/pidfd.h>
#include <time.h>

#include "protocol/lease.h"

#define HALT_AFTER_MS 500
/* A paused VMM uses next to no CPU time, and even an idle guest uses this within seconds. */
#define PAUSED_CPU_ALLOWANCE_NS 20000000
#define NOT_MEASURED (-1)

static struct {
    struct keeper *keeper;
    struct lease_file file;

    pthread_mutex_t lock; /* never held for long */
    _Atomic int64_t until_ms;
    int vmm; /* a pidfd */
    clockid_t vmm_clock;
    struct network *network;
    bool cpus_are_stopped;
    bool is_closed;
    bool is_saving;
    int64_t used_when_stopped_ns; /* of the VMM's CPU time, or NOT_MEASURED */
    _Atomic bool is_halted;
} fence = {.file.fd = -1,
           .lock = PTHREAD_MUTEX_INITIALIZER,
           .vmm = -1,
           .used_when_stopped_ns = NOT_MEASURED};

bool fence_is_in_use(void)
{
    return fence.file.fd >= 0;
}

static bool has_run_out(void)
{
    return fence_is_in_use() && fence.keeper->claimed && clock_boot_ms() >= fence.until_ms;
}

static void close_network_locked(bool closes)
{
    if (!fence.network || fence.is_closed == closes)
        return;
    network_hold(fence.network, closes);
    fence.is_closed = closes;
}

static void halt_locked(bool halts)
{
    if (fence.vmm >= 0 && fence.is_halted != halts &&
        pidfd_send_signal(fence.vmm, halts ? SIGSTOP : SIGCONT, NULL, 0) == 0)
        fence.is_halted = halts;
}

bool fence_catch_up(void)
{
    int64_t until_ms = lease_read(&fence.file);
    scoped_lock(&fence.lock);

    if (until_ms > fence.until_ms)
        fence.until_ms = until_ms;

    bool is_out = has_run_out();
    close_network_locked(is_out);
    if (!is_out) {
        halt_locked(false);
        fence.used_when_stopped_ns = NOT_MEASURED;
    }
    return is_out;
}

void fence_sleep_until(int64_t boot_ms)
{
    struct timespec until = {boot_ms / 1000, boot_ms % 1000 * 1000000};

    (void)clock_nanosleep(CLOCK_BOOTTIME, TIMER_ABSTIME, &until, NULL);
}

static bool must_be_halted_locked(void)
{
    struct timespec used;

    if (!fence.cpus_are_stopped)
        return true;
    if (fence.is_saving || clock_gettime(fence.vmm_clock, &used) < 0)
        return false;

    int64_t used_ns = used.tv_sec * 1000000000 + used.tv_nsec;
    if (fence.used_when_stopped_ns == NOT_MEASURED)
        fence.used_when_stopped_ns = used_ns;
    return used_ns - fence.used_when_stopped_ns > PAUSED_CPU_ALLOWANCE_NS;
}

static void *enforce(void *unused)
{
    for (;;) {
        fence_sleep_until(fence.until_ms + HALT_AFTER_MS);
        pthread_mutex_lock(&fence.lock);
        bool is_late = clock_boot_ms() >= fence.until_ms + HALT_AFTER_MS;
        bool acts = is_late && has_run_out() && fence.vmm >= 0;
        if (acts) {
            halt_locked(must_be_halted_locked());
            close_network_locked(true);
        }
        pthread_mutex_unlock(&fence.lock);
        /* The follower may be waiting for the halted VMM. */
        if (acts)
            (void)fence_catch_up();
        if (is_late)
            clock_sleep_ms(FENCE_GLANCE_MS);
    }
    return NULL;
}

int fence_start(struct keeper *keeper, struct error *err)
{
    fence.keeper = keeper;
    if (lease_open(keeper->dir, "../../" LEASE_FILE, O_RDONLY, &fence.file, err) < 0)
        return err->code == ENOENT ? 0 : error_pass(err);

    int result = thread_start(enforce, NULL, NULL);
    return result < 0 ? error_set(err, result, "start a thread") : 0;
}

int fence_admit(struct error *err)
{
    return has_run_out() && fence_catch_up() ? error_fenced(err) : 0;
}

int64_t fence_until_ms(void)
{
    return fence.until_ms;
}

int fence_guard(struct error *err)
{
    if (!fence_is_in_use())
        return 0;

    const struct jail *vmm = vmm_process(fence.keeper->vmm);
    scoped_lock(&fence.lock);
    int failure = clock_getcpuclockid(vmm->pid, &fence.vmm_clock);
    if (failure)
        return error_set(err, failure, "watch the VMM");
    fence.network = fence.keeper->network;
    fence.vmm = fcntl(vmm->pidfd, F_DUPFD_CLOEXEC, 0);
    return fence.vmm < 0 ? error_set(err, errno, "watch the VMM") : 0;
}

void fence_let_go(void)
{
    scoped_lock(&fence.lock);
    fence.network = NULL;
    close_fd(&fence.vmm);
}

bool fence_lets_cpus_start(void)
{
    if (fence_is_in_use())
        (void)fence_catch_up();

    scoped_lock(&fence.lock);
    if (has_run_out())
        return false;
    fence.cpus_are_stopped = false;
    return true;
}

void fence_note_cpus_stopped(void)
{
    scoped_lock(&fence.lock);
    if (fence.cpus_are_stopped)
        return;
    fence.cpus_are_stopped = true;
    fence.used_when_stopped_ns = NOT_MEASURED;
    halt_locked(false);
}

void fence_note_saving(bool is_saving)
{
    scoped_lock(&fence.lock);
    fence.is_saving = is_saving;
    fence.used_when_stopped_ns = NOT_MEASURED;
    if (is_saving && fence.cpus_are_stopped)
        halt_locked(false);
}

bool fence_has_halted(void)
{
    return fence.is_halted;
}
