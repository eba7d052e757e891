/* The monitor's end of protocol/keeper/children.h: one confined child.
 *
 * If a child ends, breaks the protocol or answers too late, the monitor exits at once and leaves
 * the VM as it is, as if the keeper had been killed. The node then starts a keeper that adopts the
 * VM. So an error from these calls is always the child's answer, and never says that the child is
 * gone. */
#pragma once

#include "lib/base/seqpacket.h"
#include "lib/vmm/cgroup.h"
#include "protocol/keeper/children.h"

struct child_plan {
    const char *program;
    enum child_role role;
    int dir;
    const struct cgroup_entry *cgroup;
    int extra_fd; /* follows the two sockets, or -1 */
    /* Serves a request that keeper_request_parse has passed, on a thread of the child's own. It may
     * set *ret_fd, also for a failure. It must not take the lifecycle lock. */
    int (*serve)(void *context, const struct keeper_request *request, int *ret_fd,
                 struct error *err);
    void *context;
};

struct child;

/* Does not wait for the child to be ready. The child dies with the calling thread. */
int child_start(const struct child_plan *plan, struct child **ret, struct error *err);

/* The descriptors stay the caller's, and ret may be NULL. It is set even for a failure. */
int child_call(struct child *child, struct keeper_command command, struct fd_list fds,
               struct keeper_reply *ret, struct error *err);
/* The two halves of child_call. The first gives a descriptor that becomes readable with the reply,
 * and that the caller closes. The second waits for timeout_ms and some slack. */
int child_begin(struct child *child, struct keeper_command command, struct fd_list fds,
                struct error *err);
int child_await(struct child *child, int pending, int timeout_ms, struct keeper_reply *ret,
                struct error *err);
/* A command that has no reply. */
int child_send(struct child *child, struct keeper_command command, struct fd_list fds,
               struct error *err);

/* Sends COMMAND_FINISH, and returns as child_begin does. From then on the child's end is expected,
 * and calls may fail with ECONNRESET. */
int child_dismiss(struct child *child);
/* Waits a while for that command, and kills the child. Takes the descriptor. */
void child_stop(struct child *child, int finishing);
/* After child_stop, once no other thread can use the child. */
void child_free(struct child *child);
