#include "guest/process_start.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "guest/process_spawn.h"
#include "protocol/link/fields.h"
#include "protocol/link/process_ops.h"
#include "protocol/reasons.h"

/* Some cgroups are made ahead of time, and root in the guest may have removed them all. So a start
 * tries several. */
#define GROUP_ATTEMPTS 6

/* The command's ends of its pipes, or of /dev/null. A terminal's end stays with the command. */
struct child_ends {
    int fds[3];
};

static void close_child_ends(struct child_ends *ends)
{
    for (size_t i = 0; i < COUNT_OF(ends->fds); i++)
        close_fd(&ends->fds[i]);
}

/* The pipe is given to the user, who could otherwise not open it again as /dev/stdout. */
static bool open_pipe(const struct account *account, int *reader, int *writer, const int *ours)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    *reader = ends[0];
    *writer = ends[1];
    return fcntl(*ours, F_SETFL, O_NONBLOCK) == 0 &&
           (!account->uid || fchown(*ours, account->uid, account->gid) == 0);
}

static bool open_pipes(struct command *command, const struct account *account, bool with_input,
                       struct child_ends *ends)
{
    int *sources = command->output.sources;

    if (!with_input)
        ends->fds[0] = open("/dev/null", O_RDONLY | O_CLOEXEC);
    else if (!open_pipe(account, &ends->fds[0], &command->input, &command->input))
        return false;
    return ends->fds[0] >= 0 &&
           open_pipe(account, &sources[SOURCE_STDOUT], &ends->fds[1], &sources[SOURCE_STDOUT]) &&
           open_pipe(account, &sources[SOURCE_STDERR], &ends->fds[2], &sources[SOURCE_STDERR]);
}

static bool open_terminal(struct command *command, const struct account *account)
{
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    int master = command->output.sources[SOURCE_STDOUT] = open("/dev/ptmx", flags | O_NONBLOCK);
    struct termios modes;

    if (master < 0 || unlockpt(master) < 0 || tcgetattr(master, &modes) < 0)
        return false;
    modes.c_iflag |= IUTF8;
    command->input = fcntl(master, F_DUPFD_CLOEXEC, 0);
    command->terminal_peer = ioctl(master, TIOCGPTPEER, flags);
    return command->input >= 0 && command->terminal_peer >= 0 &&
           tcsetattr(master, TCSANOW, &modes) == 0 &&
           fchown(command->terminal_peer, account->uid, (gid_t)-1) == 0;
}

void command_resize(struct command *command, struct bytes request)
{
    struct winsize size = {.ws_row = fields_integer(request, PROCESS_ROWS, 0),
                           .ws_col = fields_integer(request, PROCESS_COLUMNS, 0)};

    (void)ioctl(command->input, TIOCSWINSZ, &size);
}

/* Without a terminal, the whole group dies when one process runs out of memory. A shell at a
 * terminal should outlive such a program. */
static int spawn_in_group(struct command *command, const struct plan *plan, const int stdio[3],
                          struct error *err)
{
    for (int attempt = 1;; attempt++) {
        if (group_take(!command->terminal, &command->group, err) < 0)
            return error_pass(err);

        int result =
            spawn(plan, stdio, command->terminal, group_fd(command->group), &command->pid, err);
        if (result == SPAWN_BAD_GROUP || result == -EAGAIN)
            group_retire(command->group);
        if (result != SPAWN_BAD_GROUP || attempt == GROUP_ATTEMPTS)
            return result;
        group_give_back(take_pointer(command->group));
    }
}

static void describe(struct command *command, const struct plan *plan)
{
    struct buffer *description = &command->description;

    fields_add_text(description, PROCESS_ID, command->id.text);
    fields_add_integer(description, PROCESS_PID, command->pid);
    fields_add_text(description, PROCESS_CWD, plan->cwd);
    fields_add_text(description, PROCESS_USER, plan->account.name);
    fields_add_integer(description, PROCESS_TERMINAL, command->terminal);
    fields_add_integer(description, PROCESS_STARTED_AT_MS, clock_wall_ms());
    for (size_t i = 0; i < plan->argv.count; i++)
        fields_add_text(&command->arguments, PROCESS_ARGUMENT, plan->argv.items[i]);
}

static int launch(struct command *command, struct bytes request, struct error *err)
{
    __attribute__((cleanup(close_child_ends))) struct child_ends ends = {{-1, -1, -1}};
    auto_plan struct plan plan = {0};
    bool with_input = fields_integer(request, PROCESS_STDIN, 0);

    command->terminal = fields_integer(request, PROCESS_TERMINAL, 0);
    if (plan_make(request, &plan, err) < 0)
        return error_pass(err);
    if (command->terminal ? !open_terminal(command, &plan.account)
                          : !open_pipes(command, &plan.account, with_input, &ends))
        return error_set(err, errno, "open the command's input and output");
    if (command->terminal)
        command_resize(command, request);

    const int peer[] = {command->terminal_peer, command->terminal_peer, command->terminal_peer};
    if (spawn_in_group(command, &plan, command->terminal ? peer : ends.fds, err) < 0)
        return error_pass(err);
    describe(command, &plan);
    return 0;
}

/* 1 if the command is new. */
static int find_or_add(struct bytes request, struct command **ret, struct error *err)
{
    auto_free char *text = fields_text(request, PROCESS_ID);
    scoped_lock(&commands_lock);
    struct uuid id;

    if (!uuid_parse(text, &id))
        return error_refuse(err, EINVAL, REASON_BAD_COMMAND, "the command has no id");
    *ret = command_find(id);
    if (*ret)
        return 0;
    return command_add(id, ret, err) < 0 ? error_pass(err) : 1;
}

int command_start(struct bytes request, struct command **ret, struct error *err)
{
    int64_t timeout_ms = fields_integer(request, PROCESS_TIMEOUT_MS, 0);
    int added = find_or_add(request, ret, err);

    if (added <= 0)
        return added;
    if (launch(*ret, request, err) < 0) {
        command_forget(*ret);
        return error_pass(err);
    }

    scoped_lock(&commands_lock);
    (*ret)->starting = false;
    if (timeout_ms > 0)
        command_set_timeout(*ret, timeout_ms);
    pthread_cond_broadcast(&commands_changed);
    return 0;
}
