#include "cli/sandbox/cleanup.h"

#include <stdio.h>

#include "cli/client/operations.h"

#define CANCEL_MARK '!'
#define INPUT_LIMIT 256

static void serve(int input)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_buffer struct buffer sandbox = {0};
    int nowhere = open("/dev/null", O_WRONLY);
    struct error err;

    if (nowhere < 0)
        return;
    /* A signal to the parent's process group must not reach this child, and the child must not hold
     * the parent's pipes open. */
    (void)setsid();
    (void)dup2(input, STDIN_FILENO);
    (void)dup2(nowhere, STDOUT_FILENO);
    (void)dup2(STDOUT_FILENO, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);

    if (io_read_to_end(STDIN_FILENO, INPUT_LIMIT, &sandbox) == 0 && sandbox.len &&
        !strchr(buffer_text(&sandbox), CANCEL_MARK) && client_open(&client, NEVER_START, &err) == 0)
        (void)sandbox_delete(&client, buffer_text(&sandbox), false, &err);
}

int cleanup_start(struct error *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, errno, "make a pipe");
    auto_fd int input = ends[0];
    auto_fd int cleanup = ends[1];

    pid_t child = fork();
    if (child < 0)
        return error_set(err, errno, "start a process");
    if (child == 0) {
        serve(input);
        _exit(0);
    }
    return take_fd(&cleanup);
}

void cleanup_arm(int cleanup, const char *sandbox)
{
    (void)dprintf(cleanup, "%s", sandbox);
}

void cleanup_cancel(int cleanup)
{
    (void)dprintf(cleanup, "%c", CANCEL_MARK);
}
