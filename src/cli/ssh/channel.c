#include "cli/ssh/channel.h"

#include <pty.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <utmp.h>

#include "cli/ssh/child.h"
#include "lib/base/error.h"
#include "lib/base/io.h"
#include "lib/base/utf8.h"

#define PIECE_SIZE (64 * KIB)
#define VARIABLE_LIMIT 128
#define REFUSED 1

struct channel {
    ssh_channel ssh;
    struct ssh_channel_callbacks_struct callbacks;
    struct ssh_job job;
    struct arena arena; /* holds the job's variables */
    struct winsize size;

    bool has_started;
    int child;  /* a pidfd, or -1 once the child has ended */
    int code;   /* the child's exit code */
    int stream; /* the child's stdin and stdout */
    int errors;
    bool input_has_ended, output_has_ended;
    bool is_closed; /* by the client */
    bool has_ended;
    struct buffer input; /* what the child has not taken yet */
};

/* Gives this side's stream and stderr, and then the child's two. */
static bool open_streams(const struct channel *channel, int ends[4])
{
    struct termios raw = {.c_cflag = CREAD | B38400};
    int stream[2], errors[2] = {-1, -1};

    cfmakeraw(&raw);
    if (channel->job.has_terminal ? openpty(&stream[0], &stream[1], NULL, &raw, &channel->size) < 0
                                  : socketpair(AF_UNIX, SOCK_STREAM, 0, stream) < 0)
        return false;
    memcpy(ends, (int[]){stream[0], -1, stream[1], -1}, 4 * sizeof(int));
    if (channel->job.has_terminal || channel->job.port)
        return true;
    if (pipe(errors) < 0)
        return false;
    ends[1] = errors[0];
    ends[3] = errors[1];
    return true;
}

/* The child learns that the client has gone when its terminal closes, or by SIGHUP if it has
 * none. */
static void become_child(const struct channel *channel, int stream, int errors)
{
    if (channel->job.has_terminal) {
        (void)login_tty(stream);
    } else {
        (void)setsid();
        (void)prctl(PR_SET_PDEATHSIG, channel->job.port ? 0 : SIGHUP);
        (void)dup2(stream, STDIN_FILENO);
        (void)dup2(stream, STDOUT_FILENO);
        if (errors >= 0)
            (void)dup2(errors, STDERR_FILENO);
    }
    closefrom(STDERR_FILENO + 1);
    _exit(ssh_job_run(&channel->job));
}

static int start(struct channel *channel)
{
    int ends[4] = {-1, -1, -1, -1};

    if (channel->has_started)
        return REFUSED;
    pid_t pid = open_streams(channel, ends) ? fork() : -1;
    if (pid == 0)
        become_child(channel, ends[2], ends[3]);
    close_fd(&ends[2]);
    close_fd(&ends[3]);
    channel->has_started = true;
    channel->stream = ends[0];
    channel->errors = ends[1];
    channel->child = pid < 0 ? -1 : pidfd_open(pid, 0);
    channel->output_has_ended = channel->child < 0;
    (void)io_set_nonblocking(channel->stream);
    (void)io_set_nonblocking(channel->errors);
    return channel->child < 0 ? REFUSED : 0;
}

static int on_size(ssh_session session, ssh_channel ssh, int columns, int rows, int width,
                   int height, void *context)
{
    struct channel *channel = context;

    channel->size = (struct winsize){(unsigned short)rows, (unsigned short)columns};
    if (channel->has_started && channel->job.has_terminal)
        (void)ioctl(channel->stream, TIOCSWINSZ, &channel->size);
    return 0;
}

static int on_variable(ssh_session session, ssh_channel ssh, const char *name, const char *value,
                       void *context)
{
    struct channel *channel = context;

    /* ssh sends this machine's locale unasked, which the image is unlikely to have. */
    if (text_equal(name, "LANG") || text_starts_with(name, "LC_") ||
        channel->job.variables.count == VARIABLE_LIMIT || !text_is_utf8(name) ||
        !text_is_utf8(value))
        return REFUSED;
    text_map_set(&channel->arena, &channel->job.variables, name, value);
    return 0;
}

static int on_terminal(ssh_session session, ssh_channel ssh, const char *type, int columns,
                       int rows, int width, int height, void *context)
{
    struct channel *channel = context;

    if (channel->has_started)
        return -1;
    channel->job.has_terminal = true;
    free(channel->job.terminal_type);
    channel->job.terminal_type = text_copy(type);
    return on_size(session, ssh, columns, rows, width, height, context);
}

static int on_shell(ssh_session session, ssh_channel ssh, void *context)
{
    return start(context);
}

static int on_command(ssh_session session, ssh_channel ssh, const char *command, void *context)
{
    struct channel *channel = context;

    free(channel->job.command);
    channel->job.command = text_copy(command);
    return start(channel);
}

static int on_subsystem(ssh_session session, ssh_channel ssh, const char *name, void *context)
{
    return text_equal(name, "sftp") ? on_command(session, ssh, SFTP_COMMAND, context) : REFUSED;
}

static void on_close(ssh_session session, ssh_channel ssh, void *context)
{
    ((struct channel *)context)->is_closed = true;
}

static struct channel *channel_new(ssh_channel ssh, struct ssh_job job)
{
    struct channel *channel = alloc_zeroed(sizeof(*channel));

    *channel = (struct channel){ssh,
                                {.userdata = channel,
                                 .channel_close_function = on_close,
                                 .channel_pty_request_function = on_terminal,
                                 .channel_pty_window_change_function = on_size,
                                 .channel_env_request_function = on_variable,
                                 .channel_shell_request_function = on_shell,
                                 .channel_exec_request_function = on_command,
                                 .channel_subsystem_request_function = on_subsystem},
                                job,
                                .child = -1,
                                .code = EXIT_SSH_FAILURE,
                                .stream = -1,
                                .errors = -1};
    ssh_callbacks_init(&channel->callbacks);
    (void)ssh_set_channel_callbacks(ssh, &channel->callbacks);
    return channel;
}

struct channel *channel_of_session(ssh_channel ssh, const char *sandbox, const char *user)
{
    return channel_new(ssh, (struct ssh_job){sandbox, user ? text_copy(user) : NULL});
}

struct channel *channel_of_port(ssh_channel ssh, const char *sandbox, int port)
{
    struct channel *channel = channel_new(ssh, (struct ssh_job){sandbox, .port = port ? port : -1});

    (void)start(channel);
    return channel;
}

static void hang_up(struct channel *channel)
{
    if (channel->child >= 0 && !channel->job.has_terminal && !channel->job.port &&
        channel->stream >= 0)
        (void)pidfd_send_signal(channel->child, SIGHUP, NULL, 0);
    close_fd(&channel->stream);
    close_fd(&channel->errors);
}

void channel_free(struct channel *channel)
{
    if (!channel)
        return;
    hang_up(channel);
    (void)ssh_remove_channel_callbacks(channel->ssh, &channel->callbacks);
    ssh_channel_free(channel->ssh);
    close_fd(&channel->child);
    buffer_free(&channel->input);
    free(channel->job.user);
    free(channel->job.command);
    free(channel->job.terminal_type);
    arena_free(&channel->arena);
    free(channel);
}

/* Reading from the channel lets the client send more, so this reads only once the child has taken
 * all earlier input. It then reads everything, since libssh 0.10 reopens the window however much it
 * still holds. */
static bool move_input(struct channel *channel)
{
    struct buffer *input = &channel->input;

    if (!input->len && !channel->input_has_ended) {
        int count = ssh_channel_poll(channel->ssh, false);

        if (count > 0)
            count = ssh_channel_read_nonblocking(channel->ssh, buffer_reserve(input, count), count,
                                                 false);
        if (count > 0)
            buffer_commit(input, count);
        channel->input_has_ended =
            count <= 0 && (channel->is_closed || ssh_channel_is_eof(channel->ssh));
        if (channel->input_has_ended)
            (void)shutdown(channel->stream, SHUT_WR);
    }
    if (!input->len)
        return false;

    ssize_t taken = write(channel->stream, input->ptr, input->len);
    if (taken < 0 && errno == EAGAIN)
        return false;
    buffer_drop_front(input, taken < 0 ? input->len : (size_t)taken);
    return true;
}

/* Returns 1 if something moved, 0 if nothing can yet, and -1 at the end of the output. */
static int move_output(struct channel *channel, int fd)
{
    uint8_t piece[PIECE_SIZE];
    size_t room = min_size(ssh_channel_window_size(channel->ssh), sizeof(piece));

    if (!room)
        return 0;
    ssize_t count = read(fd, piece, room);
    if (count <= 0)
        return count < 0 && errno == EAGAIN ? 0 : -1;
    (void)(fd == channel->errors ? ssh_channel_write_stderr : ssh_channel_write)(channel->ssh,
                                                                                 piece, count);
    return 1;
}

static void reap(struct channel *channel)
{
    siginfo_t end = {0};

    if (channel->child < 0 || waitid(P_PIDFD, channel->child, &end, WEXITED | WNOHANG) < 0 ||
        !end.si_pid)
        return;
    channel->code = end.si_code == CLD_EXITED ? end.si_status : EXIT_SSH_FAILURE;
    close_fd(&channel->child);
}

/* Runs after the client has closed the channel. A port still gets what the client sent before that.
 * In any case the channel ends only when its child has. */
static bool wind_down(struct channel *channel)
{
    bool has_moved = channel->job.port && channel->stream >= 0 && move_input(channel);

    if (!channel->job.port || channel->input_has_ended)
        hang_up(channel);
    reap(channel);
    channel->has_ended = channel->child < 0;
    return has_moved;
}

/* The exit code is sent before any EOF, because a client that shares its connection closes a
 * session at the EOF. */
bool channel_move(struct channel *channel)
{
    if (channel->is_closed)
        return wind_down(channel);
    if (!channel->has_started)
        return false;

    bool has_moved = move_input(channel);
    int output = channel->output_has_ended ? 0 : move_output(channel, channel->stream);
    int errors = channel->errors < 0 ? 0 : move_output(channel, channel->errors);

    channel->output_has_ended |= output < 0;
    if (errors < 0)
        close_fd(&channel->errors);
    reap(channel);
    if (output < 0 && channel->job.port)
        (void)ssh_channel_send_eof(channel->ssh);
    if (channel->output_has_ended && channel->errors < 0 && channel->child < 0) {
        if (!channel->job.port)
            (void)ssh_channel_request_send_exit_status(channel->ssh, channel->code);
        (void)ssh_channel_close(channel->ssh);
        channel->has_ended = true;
    }
    return has_moved || output || errors || channel->has_ended;
}

bool channel_has_ended(const struct channel *channel)
{
    return channel->has_ended;
}

void channel_watch(const struct channel *channel, struct pollfd ret[CHANNEL_WATCHED])
{
    bool has_room = !channel->is_closed && ssh_channel_window_size(channel->ssh) > 0;

    ret[0] = (struct pollfd){channel->input.len ? channel->stream : -1, POLLOUT};
    ret[1] = (struct pollfd){has_room && !channel->output_has_ended ? channel->stream : -1, POLLIN};
    ret[2] = (struct pollfd){has_room ? channel->errors : -1, POLLIN};
    ret[3] = (struct pollfd){channel->child, POLLIN};
}
