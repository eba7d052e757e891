/* Two threads. The follower pauses the guest and closes the network when the lease ends, and undoes
 * that when it is renewed. For the pause it needs the lifecycle lock and the VMM's help, and a
 * guest can hold up both. So the enforcer, which waits for neither of them nor for the disk, stops
 * the VMM by a signal if the guest's CPUs still run a moment later. */
#include "keeper/monitor/fence.h"

#include <signal.h>
#include <sys/pidfd.h>
#include <time.h>

#include "keeper/monitor/guest.h"
#include "lib/base/log.h"
#include "protocol/lease.h"

#define HALT_AFTER_MS 500
#define GLANCE_MS 100

static struct {
    struct keeper *keeper;
    struct lease_file file;

    pthread_mutex_t lock; /* never held for long */
    _Atomic int64_t until_ms;
    int vmm; /* a pidfd */
    struct network *network;
    bool cpus_are_stopped;
    bool is_closed;
    _Atomic bool is_thawing;
    _Atomic bool is_halted;
} fence = {.file.fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER, .vmm = -1};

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

/* Takes in a renewal, and does what needs no lifecycle lock. True if the lease has run out. */
static bool catch_up(void)
{
    int64_t until_ms = lease_read(&fence.file);
    scoped_lock(&fence.lock);

    if (until_ms > fence.until_ms)
        fence.until_ms = until_ms;

    bool is_out = has_run_out();
    close_network_locked(is_out);
    if (!is_out)
        halt_locked(false);
    return is_out;
}

/* By the lease's own clock, which also counts the time that the host sleeps. */
static void sleep_until(int64_t boot_ms)
{
    struct timespec until = {boot_ms / 1000, boot_ms % 1000 * 1000000};

    (void)clock_nanosleep(CLOCK_BOOTTIME, TIMER_ABSTIME, &until, NULL);
}

static void thaw(struct keeper *keeper)
{
    struct error err;

    fence.is_thawing = true;
    if (guest_thaw_or_fail(keeper, &err) < 0)
        exit(EXIT_SUCCESS);
    fence.is_thawing = false;
}

static void freeze_or_thaw(struct keeper *keeper)
{
    bool is_out = catch_up();
    struct error err;

    if (keeper->state != KEEPER_RUNNING || keeper->is_fenced == is_out)
        return;
    if (is_out && guest_freeze(keeper, &err) == 0) {
        keeper->is_fenced = true;
        log_warning("frozen: the node's lease has run out");
    } else if (!is_out) {
        thaw(keeper);
    }
}

/* True if the guest is as the lease has it, as far as anything can be done now. */
static bool try_to_settle(struct keeper *keeper)
{
    if (catch_up() == keeper->is_fenced)
        return true;
    if (pthread_mutex_trylock(&keeper->lifecycle) != 0)
        return false;
    freeze_or_thaw(keeper);
    bool is_settled = keeper->state == KEEPER_PAUSED || catch_up() == keeper->is_fenced;
    pthread_mutex_unlock(&keeper->lifecycle);
    return is_settled;
}

/* It looks again halfway to the lease's end, so that the enforcer seldom has old news. */
static void *follow(void *keeper)
{
    for (;;) {
        bool is_settled = try_to_settle(keeper);
        int64_t now = clock_boot_ms();
        int64_t left = fence.until_ms - now;

        sleep_until(now + (!is_settled || left <= 0 ? GLANCE_MS
                           : left > GLANCE_MS       ? left / 2
                                                    : left));
    }
    return NULL;
}

static void *enforce(void *unused)
{
    for (;;) {
        sleep_until(fence.until_ms + HALT_AFTER_MS);
        pthread_mutex_lock(&fence.lock);
        bool is_late = clock_boot_ms() >= fence.until_ms + HALT_AFTER_MS;
        bool acts = is_late && has_run_out() && fence.vmm >= 0;
        if (acts) {
            halt_locked(!fence.cpus_are_stopped);
            close_network_locked(true);
        }
        pthread_mutex_unlock(&fence.lock);
        /* The follower may be waiting for the halted VMM. */
        if (acts)
            (void)catch_up();
        if (is_late)
            clock_sleep_ms(GLANCE_MS);
    }
    return NULL;
}

int fence_start(struct keeper *keeper, struct error *err)
{
    fence.keeper = keeper;
    if (lease_open(keeper->dir, "../../" LEASE_FILE, O_RDONLY, &fence.file, err) < 0)
        return err->code == ENOENT ? 0 : error_pass(err);

    int result = thread_start(follow, keeper, NULL);
    if (result == 0)
        result = thread_start(enforce, NULL, NULL);
    return result < 0 ? error_set(err, result, "start a thread") : 0;
}

int fence_admit(struct error *err)
{
    return has_run_out() && catch_up() ? error_fenced(err) : 0;
}

void fence_await_thaw(void)
{
    if (!fence.keeper->is_fenced && !fence.is_thawing)
        return;
    scoped_lock(&fence.keeper->lifecycle);
    freeze_or_thaw(fence.keeper);
}

int fence_guard(struct error *err)
{
    if (!fence_is_in_use())
        return 0;

    scoped_lock(&fence.lock);
    fence.network = fence.keeper->network;
    fence.vmm = fcntl(vmm_exit_fd(fence.keeper->vmm), F_DUPFD_CLOEXEC, 0);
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
        (void)catch_up();

    scoped_lock(&fence.lock);
    if (has_run_out())
        return false;
    fence.cpus_are_stopped = false;
    return true;
}

void fence_note_cpus_stopped(void)
{
    scoped_lock(&fence.lock);
    fence.cpus_are_stopped = true;
    halt_locked(false);
}

bool fence_has_halted(void)
{
    return fence.is_halted;
}
