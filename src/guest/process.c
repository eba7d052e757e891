#include "guest/process.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>

#include "guest/process_start.h"
#include "guest/process_streams.h"
#include "protocol/link/fields.h"
#include "protocol/link/process_ops.h"

#define TERM_GRACE_MS 2000
#define KILL_GRACE_MS 1000
#define REPORT_GRACE_MS 250
#define START_GRACE_MS 5000

static int serve_run(struct stream *stream, struct bytes request, struct error *err)
{
    auto_command struct command *command = NULL;

    if (command_start(request, &command, err) < 0)
        return error_pass(err);
    return command_follow(command, stream, 0, err);
}

static int serve_follow(struct stream *stream, struct bytes request, struct error *err)
{
    auto_command struct command *command = NULL;

    if (command_of_request(request, &command, err) < 0)
        return error_pass(err);
    return command_follow(command, stream, fields_integer(request, PROCESS_OUTPUT_OFFSET, 0), err);
}

static bool any_is_starting(void)
{
    for (struct command *command = commands_first(); command; command = command->next) {
        if (command->starting)
            return true;
    }
    return false;
}

/* Holds every command, and waits for those that are starting. A snapshot can catch a command
 * halfway through its start, and the host must still learn of it. */
static size_t hold_all(struct command *held[GUEST_PROCESS_LIMIT], bool ended[GUEST_PROCESS_LIMIT])
{
    scoped_lock(&commands_lock);
    int64_t deadline = deadline_after(START_GRACE_MS);
    size_t count = 0;

    while (any_is_starting() && condition_wait(&commands_changed, &commands_lock, deadline)) {
    }
    for (struct command *command = commands_first(); command; command = command->next) {
        if (command->starting)
            continue;
        command->users++;
        ended[count] = command->ended;
        held[count++] = command;
    }
    return count;
}

static int serve_list(struct stream *stream, struct bytes request, struct error *err)
{
    struct command *held[GUEST_PROCESS_LIMIT];
    bool ended[GUEST_PROCESS_LIMIT];
    size_t count = hold_all(held, ended);
    int result = 0;

    for (size_t i = 0; i < count; i++) {
        auto_command struct command *command = held[i];
        auto_buffer struct buffer message = {0};

        buffer_append(&message, buffer_bytes(&command->description));
        fields_add_integer(&message, PROCESS_ENDED, ended[i]);
        buffer_append(&message, buffer_bytes(&command->arguments));
        if (result >= 0)
            result = stream_send(stream, MESSAGE_FIELDS, buffer_bytes(&message), FOREVER, err);
    }
    return result < 0 ? result : stream_send(stream, MESSAGE_END, bytes_of("", 0), FOREVER, err);
}

static int serve_write(struct stream *stream, struct bytes request, struct error *err)
{
    auto_command struct command *command = NULL;

    if (command_of_request(request, &command, err) < 0)
        return error_pass(err);
    return command_feed(command, stream, err);
}

/* Signals the process group, as a terminal would. SIGKILL also reaches processes that have left the
 * group. */
static void send_signal(struct command *command, struct bytes request)
{
    int number = (int)fields_integer(request, PROCESS_SIGNAL, 0);

    if (command->ended)
        return;
    if (number == SIGKILL)
        group_kill(command->group);
    (void)kill(-command->pid, number);
}

static int act_on_command(void (*act)(struct command *, struct bytes), struct stream *stream,
                          struct bytes request, struct error *err)
{
    auto_command struct command *command = NULL;

    if (command_of_request(request, &command, err) < 0)
        return error_pass(err);
    pthread_mutex_lock(&commands_lock);
    act(command, request);
    pthread_mutex_unlock(&commands_lock);
    return stream_reply(stream, bytes_of("", 0), err);
}

static int serve_signal(struct stream *stream, struct bytes request, struct error *err)
{
    return act_on_command(send_signal, stream, request, err);
}

static int serve_resize(struct stream *stream, struct bytes request, struct error *err)
{
    return act_on_command(command_resize, stream, request, err);
}

static int serve_release(struct stream *stream, struct bytes request, struct error *err)
{
    auto_command struct command *command = NULL;

    if (command_of_request(request, &command, err) < 0)
        return error_pass(err);
    command_forget(command);
    return stream_reply(stream, bytes_of("", 0), err);
}

const struct link_handler process_handlers[] = {
    {LINK_PROCESS_RUN, serve_run},         {LINK_PROCESS_FOLLOW, serve_follow},
    {LINK_PROCESS_LIST, serve_list},       {LINK_PROCESS_WRITE, serve_write},
    {LINK_PROCESS_SIGNAL, serve_signal},   {LINK_PROCESS_RESIZE, serve_resize},
    {LINK_PROCESS_RELEASE, serve_release}, {0},
};

/* Keeps descriptors 0 to 2 in use. A pipe that got one of these numbers would be overwritten when a
 * child sets up its standard streams. */
static void occupy_standard_descriptors(void)
{
    int fd;

    do
        fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    close_fd(&fd);
}

int process_init(struct error *err)
{
    /* Commands inherit this limit. */
    const struct rlimit open_files = {65536, 1048576};

    occupy_standard_descriptors();
    (void)signal(SIGPIPE, SIG_IGN);
    if (setrlimit(RLIMIT_NOFILE, &open_files) < 0)
        return error_set(err, errno, "raise the limit of open files");
    if (groups_init(err) < 0)
        return error_wrap(err, "set up cgroups for commands");
    return commands_init(err);
}

/* Sends SIGHUP, since a shell at a terminal ignores SIGTERM. */
static void hang_up_terminals(void)
{
    scoped_lock(&commands_lock);

    for (struct command *command = commands_first(); command; command = command->next) {
        if (!command->starting && command->terminal && !command->ended)
            (void)kill(command->pid, SIGHUP);
    }
}

static void await_releases(void)
{
    scoped_lock(&commands_lock);
    int64_t deadline = deadline_after(REPORT_GRACE_MS);

    while (commands_first() && condition_wait(&commands_changed, &commands_lock, deadline)) {
    }
}

void process_end_all(void)
{
    (void)kill(-1, SIGTERM);
    hang_up_terminals();
    (void)kill(-1, SIGCONT);
    if (!commands_await_no_children(TERM_GRACE_MS)) {
        (void)kill(-1, SIGKILL);
        commands_await_no_children(KILL_GRACE_MS);
    }
    await_releases();
}
