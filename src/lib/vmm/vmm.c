#include "lib/vmm/vmm.h"

#include <signal.h>
#include <sys/pidfd.h>
#include <time.h>

int vmm_measure(const struct jail *jail, struct vmm_usage *ret, struct error *err)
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

int vmm_usage_in(int dir, struct vmm_usage *ret, struct error *err)
{
    struct jail jail;

    if (jail_find(dir, &jail, err) < 0)
        return error_pass(err);
    int result = vmm_measure(&jail, ret, err);
    close_fd(&jail.pidfd);
    return result;
}

int vmm_signal(const struct jail *jail, int number, struct error *err)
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
    int result = vmm_signal(&jail, SIGSTOP, err);
    close_fd(&jail.pidfd);
    return result;
}

void vmm_sweep(int dir)
{
    jail_sweep(dir);
}
