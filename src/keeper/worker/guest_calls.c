#include "keeper/worker/guest_calls.h"

#include "keeper/worker/diff.h"
#include "keeper/worker/files.h"
#include "keeper/worker/ports.h"

#define GUEST_CALL_LIMIT 1024

static _Atomic int open_calls;
static _Atomic int64_t last_call_ms;

void guest_call_note_arrival(void)
{
    open_calls++;
}

void guest_call_note_end(void)
{
    last_call_ms = clock_wall_ms();
    open_calls--;
}

void guest_calls_report(struct keeper_result *into)
{
    into->open_calls = open_calls;
    into->last_call_ms = last_call_ms;
}

static const struct call_handler *find_link_call(const struct call *call, bool is_claimed)
{
    const struct call_handler *handler = is_claimed ? NULL : call_find(helper_calls, call);

    handler = handler ? handler : call_find(port_calls, call);
    return handler ? handler : call_find(file_calls, call);
}

/* The node's own connection stays open to the end, which is how a helper VM's node learns of it. */
void guest_call_serve(struct command *command, struct link *link, struct processes *processes)
{
    auto_fd int request = command_take_fd(command, 0);
    int caller = command->with.fds[command->with.count - 1];
    auto_call struct call call = {0};
    struct error err;
    int result = open_calls > GUEST_CALL_LIMIT
                     ? error_refuse(&err, EAGAIN, REASON_TOO_MANY,
                                    "the sandbox has %d streams and calls open; close some",
                                    GUEST_CALL_LIMIT)
                     : call_take(request, &call, &err);

    close_fd(&request);
    call.fd = caller;
    if (result < 0)
        channel_fail(caller, &err);
    else if (processes && call_find(process_calls, &call))
        (void)call_serve(call_find(process_calls, &call), processes, &call);
    else
        (void)call_serve(find_link_call(&call, command->given.is_claimed), link, &call);
    guest_call_note_end();
}
