#include "cli/terminal/signals.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <strings.h>
#include <sys/eventfd.h>

#include "lib/base/io.h"

#define HIGHEST_SIGNAL 64

static const int caught[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH, SIGALRM};
static atomic_bool pending[NSIG];
static int event_fd = -1;

static void note(int number)
{
    int saved = errno;

    pending[number] = true;
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): it is one write(). */
    (void)eventfd_write(event_fd, 1);
    errno = saved;
}

int signals_catch(struct error *err)
{
    struct sigaction action = {.sa_handler = note};
    struct sigaction old;

    event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (event_fd < 0)
        return error_set(err, errno, "watch for signals");
    for (size_t i = 0; i < COUNT_OF(caught); i++) {
        (void)sigaction(caught[i], NULL, &old);
        bool under_nohup = caught[i] == SIGHUP && old.sa_handler == SIG_IGN;
        if (!under_nohup)
            (void)sigaction(caught[i], &action, NULL);
    }
    return 0;
}

int signals_fd(void)
{
    return event_fd;
}

int signals_take(void)
{
    eventfd_t count;

    (void)eventfd_read(event_fd, &count);
    for (size_t i = 0; i < COUNT_OF(caught); i++) {
        if (atomic_exchange(&pending[caught[i]], false))
            return caught[i];
    }
    return 0;
}

bool signal_asks_to_stop(int number)
{
    return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}

int signals_stop_pending(void)
{
    for (size_t i = 0; i < COUNT_OF(caught); i++) {
        if (pending[caught[i]] && signal_asks_to_stop(caught[i]))
            return caught[i];
    }
    return 0;
}

int signals_check(struct error *err)
{
    return signals_stop_pending() ? error_say(err, EINTR, "interrupted") : 0;
}

int signals_sleep(int milliseconds, struct error *err)
{
    if (!signals_stop_pending())
        (void)poll(NULL, 0, milliseconds);
    return signals_check(err);
}

bool signal_parse(const char *text, int *ret)
{
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    int64_t given = 0;

    for (int number = 1; number <= HIGHEST_SIGNAL; number++) {
        const char *known = sigabbrev_np(number);
        if ((known && strcasecmp(name, known) == 0) ||
            (text_to_integer(text, 1, HIGHEST_SIGNAL, &given) && given == number)) {
            *ret = number;
            return true;
        }
    }
    return false;
}
