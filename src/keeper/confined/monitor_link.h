/* A child's end of protocol/keeper/children.h. Without its monitor, the child exits. */
#pragma once

#include "lib/base/seqpacket.h"
#include "protocol/keeper/children.h"

struct command {
    struct keeper_command given;
    int reply_socket;    /* or -1; it becomes readable if the monitor stops waiting */
    struct fd_list with; /* the descriptors that follow that socket */
    struct keeper_reply reply;
};

/* False if the program was started in another way than by a monitor of its own version. */
bool child_check_arguments(int argc, char **argv);

/* False if none came in time. */
bool command_receive(struct command *ret, int timeout_ms);
/* The caller then owns that descriptor. -1 if there is none. */
int command_take_fd(struct command *command, size_t index);
/* Appends the content of the command's file. */
int command_read_file(const struct command *command, struct buffer *into, struct error *err);
/* Replies with a function's result, and closes the command's descriptors. */
void command_finish(struct command *command, int result, const struct error *cause);
/* For a child that could not confine itself: this is how its monitor learns why. */
_Noreturn void command_fail_all(const struct error *cause);

/* Makes a request and waits for its reply. ret_fd may be NULL; it gets a descriptor or -1, even
 * after a failure. Thread-safe. */
int monitor_ask(const struct keeper_request *request, int *ret_fd, struct error *err);
/* The same for a request that only tells the monitor something. */
void monitor_tell(enum keeper_request_kind kind);
