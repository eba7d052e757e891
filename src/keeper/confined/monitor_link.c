#include "keeper/confined/monitor_link.h"

#include <poll.h>
#include <sys/socket.h>

#include "lib/base/log.h"
#include "lib/base/thread.h"

#define SPARE_COUNT 8

/* A command that finds no room for its descriptors is dropped, and the monitor takes that for the
 * child's end. So these are kept open, and closed just before a command comes in. Calls from
 * clients do not get their room. */
static struct {
    pthread_mutex_t lock;
    int fds[SPARE_COUNT];
    size_t count;
} spares = {PTHREAD_MUTEX_INITIALIZER};

static void refill_spares_locked(void)
{
    while (spares.count < SPARE_COUNT &&
           (spares.fds[spares.count] = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)) >= 0)
        spares.count++;
}

static ssize_t take_waiting_command(struct command *ret)
{
    scoped_lock(&spares.lock);
    ssize_t got = recv(CHILD_FD_COMMANDS, &ret->given, sizeof(ret->given), MSG_PEEK | MSG_DONTWAIT);

    /* A command that came just after this look would be received without the spares' room. */
    if (got < 0 && errno == EAGAIN)
        return -ETIMEDOUT;
    while (got > 0 && ret->given.kind != COMMAND_SERVE_CALL && spares.count)
        close_fd(&spares.fds[--spares.count]);
    got = seqpacket_receive(CHILD_FD_COMMANDS, &ret->given, sizeof(ret->given), SEQPACKET_FD_LIMIT,
                            &ret->with, 0);
    refill_spares_locked();
    return got;
}

bool child_check_arguments(int argc, char **argv)
{
    if (argc == 2 && text_equal(argv[1], CHILD_PROTOCOL))
        return true;
    log_error("a berth-keeper of the same version starts this program; see berth --help");
    return false;
}

bool command_receive(struct command *ret, int timeout_ms)
{
    *ret = (struct command){.reply_socket = -1};

    struct fd_list *with = &ret->with;
    int64_t deadline = deadline_after(timeout_ms);
    ssize_t got = -EBADMSG;
    /* With no descriptor left, a client's call is dropped, and the client sees a hang-up. */
    while (got == -EBADMSG) {
        (void)io_wait(CHILD_FD_COMMANDS, POLLIN, deadline);
        got = take_waiting_command(ret);
    }
    if (got == -ETIMEDOUT)
        return false;
    if (got != sizeof(ret->given))
        _exit(EXIT_SUCCESS);
    if (ret->given.wants_reply && with->count) {
        ret->reply_socket = with->fds[0];
        memmove(with->fds, with->fds + 1, --with->count * sizeof(int));
    }
    return true;
}

int command_take_fd(struct command *command, size_t index)
{
    return index < command->with.count ? take_fd(&command->with.fds[index]) : -1;
}

int command_read_file(const struct command *command, struct buffer *into, struct error *err)
{
    int result = command->with.count
                     ? io_read_to_end(command->with.fds[0], CHANNEL_FRAME_LIMIT, into)
                     : -EBADF;

    return result < 0 ? error_set(err, result, "read the monitor's file") : 0;
}

void command_finish(struct command *command, int result, const struct error *cause)
{
    fd_list_close(&command->with);
    keeper_reply_set(&command->reply, result, cause);
    /* The monitor may have stopped waiting. */
    if (command->reply_socket >= 0)
        (void)!seqpacket_send(command->reply_socket,
                              bytes_of(&command->reply, sizeof(command->reply)), NO_FDS, 0);

    scoped_lock(&spares.lock);
    close_fd(&command->reply_socket);
    refill_spares_locked();
}

void command_fail_all(const struct error *cause)
{
    for (;;) {
        struct command command;

        if (command_receive(&command, FOREVER))
            command_finish(&command, error_pass(cause), cause);
    }
}

int monitor_ask(const struct keeper_request *request, int *ret_fd, struct error *err)
{
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    scoped_lock(&one_at_a_time);
    auto_fd_list struct fd_list fds = {0};
    struct keeper_reply reply;

    if (ret_fd)
        *ret_fd = -1;
    if (seqpacket_send(CHILD_FD_REQUESTS, bytes_of(request, sizeof(*request)), NO_FDS, FOREVER) <
            0 ||
        seqpacket_receive(CHILD_FD_REQUESTS, &reply, sizeof(reply), 1, &fds, FOREVER) !=
            sizeof(reply))
        return error_say(err, ECONNRESET, "the keeper did not answer");
    if (ret_fd && fds.count)
        *ret_fd = take_fd(&fds.fds[0]);
    return keeper_reply_error(&reply, err);
}

void monitor_tell(enum keeper_request_kind kind)
{
    struct error ignored;

    (void)monitor_ask(&(struct keeper_request){kind}, NULL, &ignored);
}
