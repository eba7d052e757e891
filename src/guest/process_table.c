#include "guest/process_table.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "protocol/link/fields.h"
#include "protocol/link/process_ops.h"
#include "protocol/reasons.h"

/* While a command has a timeout, the clock is read this often. Firecracker's clock keeps running
 * while the VM is paused. So a gap of more than PAUSE_MS between two readings is taken for a pause,
 * and only that much of it counts. */
#define CHECK_INTERVAL_MS 500
#define PAUSE_MS 2000

pthread_mutex_t commands_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t commands_changed;

static pthread_cond_t reaped;
static struct command *commands;
static int command_count;
static int watched = -1;
static int child_signals = -1;
static int new_deadline = -1;

struct command *commands_first(void)
{
    return commands;
}

int command_add(struct uuid id, struct command **ret, struct error *err)
{
    if (command_count >= GUEST_PROCESS_LIMIT)
        return error_refuse(err, EAGAIN, REASON_TOO_MANY,
                            "the sandbox runs too many commands; wait for one, or kill one");
    int wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake < 0)
        return error_set(err, errno, "start the command");

    struct command *command = alloc_zeroed(sizeof(*command));
    *command = (struct command){.next = commands,
                                .id = id,
                                .users = 2,
                                .starting = true,
                                .listed = true,
                                .wake = wake,
                                .deadline = FOREVER,
                                .terminal_peer = -1,
                                .input = -1,
                                .output.sources = {-1, -1}};
    *ret = commands = command;
    command_count++;
    return 0;
}

struct command *command_find(struct uuid id)
{
    for (;;) {
        struct command *command = commands;
        while (command && !text_equal(command->id.text, id.text))
            command = command->next;
        if (!command)
            return NULL;
        if (!command->starting) {
            command->users++;
            return command;
        }
        condition_wait(&commands_changed, &commands_lock, FOREVER);
    }
}

/* A clock that stands still while the VM does. The lock is held. */
static int64_t running_ms(void)
{
    static int64_t last_reading, elapsed;
    int64_t now = clock_steady_ms();

    elapsed += now - last_reading > PAUSE_MS ? CHECK_INTERVAL_MS : now - last_reading;
    last_reading = now;
    return elapsed;
}

void command_set_timeout(struct command *command, int64_t timeout_ms)
{
    command->deadline = running_ms() + timeout_ms;
    (void)eventfd_write(new_deadline, 1);
}

int command_of_request(struct bytes request, struct command **ret, struct error *err)
{
    auto_free char *text = fields_text(request, PROCESS_ID);
    scoped_lock(&commands_lock);
    struct uuid id;

    *ret = uuid_parse(text, &id) ? command_find(id) : NULL;
    return *ret ? 0 : error_refuse(err, ENOENT, REASON_PROCESS_NOT_FOUND, "the process has ended");
}

void command_forget(struct command *command)
{
    scoped_lock(&commands_lock);
    struct command **link = &commands;

    if (!command->listed)
        return;
    while (*link != command)
        link = &(*link)->next;
    *link = command->next;
    command->listed = false;
    command->users--;
    command_count--;
    pthread_cond_broadcast(&commands_changed);
}

static bool was_last_user(struct command *command)
{
    scoped_lock(&commands_lock);
    return --command->users == 0;
}

void command_put(struct command **held)
{
    auto_free struct command *command = *held && was_last_user(*held) ? *held : NULL;

    *held = NULL;
    if (!command)
        return;
    for (struct chunk *chunk = command->output.first, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    for (int source = 0; source < SOURCE_COUNT; source++)
        discard_until_end(&command->output.sources[source]);
    close_fd(&command->wake);
    close_fd(&command->terminal_peer);
    close_fd(&command->input);
    group_give_back(command->group);
    buffer_free(&command->description);
    buffer_free(&command->arguments);
    buffer_free(&command->output.exit);
}

static int watch(int fd)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};

    return epoll_ctl(watched, EPOLL_CTL_ADD, fd, &event);
}

void discard_until_end(int *source)
{
    if (*source >= 0 && watch(*source) == 0)
        take_fd(source);
    close_fd(source);
}

static void discard_some(int source)
{
    uint8_t waste[64 * KIB];
    ssize_t got = read(source, waste, sizeof(waste));

    if (got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR)))
        return;
    /* A child between clone and exec has a copy of the descriptor, so closing it alone might leave
     * it in the epoll set. */
    (void)epoll_ctl(watched, EPOLL_CTL_DEL, source, NULL);
    close_fd(&source);
}

static void note_exit(pid_t pid, int status)
{
    for (struct command *command = commands; command; command = command->next) {
        if (command->pid == pid && !command->ended) {
            command->ended = true;
            command->wait_status = status;
            (void)eventfd_write(command->wake, 1);
            return;
        }
    }
}

/* Reaps under the lock, so that no signal is sent to a pid that has just become free. */
static void reap(void)
{
    struct signalfd_siginfo ignored;
    int status;

    if (read(child_signals, &ignored, sizeof(ignored)) < 0)
        return;

    scoped_lock(&commands_lock);
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;)
        note_exit(pid, status);
    pthread_cond_broadcast(&reaped);
}

/* Returns how long the thread may sleep before it must check again. */
static int enforce_timeouts(void)
{
    scoped_lock(&commands_lock);
    int64_t sleep_ms = FOREVER;

    for (struct command *command = commands; command; command = command->next) {
        if (command->deadline == FOREVER || command->ended || command->timed_out)
            continue;
        int64_t left = command->deadline - running_ms();
        if (left <= 0) {
            command->timed_out = true;
            group_kill(command->group);
            (void)kill(command->pid, SIGKILL);
        } else if (sleep_ms == FOREVER || left < sleep_ms) {
            sleep_ms = left;
        }
    }
    return (int)(sleep_ms < CHECK_INTERVAL_MS ? sleep_ms : CHECK_INTERVAL_MS);
}

static void *watch_over(void *unused)
{
    struct epoll_event events[16];
    eventfd_t ignored;

    for (;;) {
        int count = epoll_wait(watched, events, COUNT_OF(events), enforce_timeouts());
        for (int i = 0; i < count; i++) {
            int fd = events[i].data.fd;
            if (fd == child_signals)
                reap();
            else if (fd == new_deadline)
                (void)eventfd_read(fd, &ignored);
            else if (fd == groups_alarm_fd())
                groups_kill_runaways();
            else
                discard_some(fd);
        }
    }
    return NULL;
}

bool commands_await_no_children(int timeout_ms)
{
    scoped_lock(&commands_lock);
    int64_t deadline = deadline_after(timeout_ms);
    siginfo_t child;

    while (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0) {
        if (!condition_wait(&reaped, &commands_lock, deadline))
            return false;
    }
    return true;
}

int commands_init(struct error *err)
{
    sigset_t signals;

    condition_init(&commands_changed);
    condition_init(&reaped);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    (void)sigprocmask(SIG_BLOCK, &signals, NULL);
    watched = epoll_create1(EPOLL_CLOEXEC);
    child_signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    new_deadline = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (watch(child_signals) < 0 || watch(new_deadline) < 0 || watch(groups_alarm_fd()) < 0)
        return error_set(err, errno, "watch for processes that end");

    int result = thread_start(watch_over, NULL, NULL);
    return result < 0 ? error_set(err, result, "start the thread that reaps") : 0;
}
