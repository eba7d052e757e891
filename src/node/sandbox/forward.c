#include "node/sandbox/forward.h"

#include "lib/output/offline.h"
#include "node/build/build_vm.h"
#include "node/sandbox/diff.h"
#include "node/sandbox/settle.h"
#include "protocol/condition.h"
#include "protocol/guest_calls/process.h"

static int hand_over(int dir, struct call *call, struct error *err)
{
    auto_fd int served = keeper_hand_over(dir, call, err);

    return served < 0 ? served : 0;
}

/* Hands the call over, or else gives the folder of a sandbox that has no keeper. */
static int hand_over_once_settled(const struct node *node, const struct uuid *id, struct call *call,
                                  int *ret_dir, struct error *err)
{
    auto_sandbox struct sandbox *sandbox = NULL;

    if (sandbox_acquire_existing(node, id, &sandbox, err) < 0)
        return error_pass(err);
    if (sandbox_is_live(sandbox) && hand_over(sandbox->dir, call, err) >= 0)
        return 0;
    if (sandbox_is_live(sandbox))
        sandbox_settle(sandbox);
    if (sandbox_is_live(sandbox) && sandbox->keeper < 0)
        return error_disk_full(err);
    if (sandbox_is_live(sandbox))
        return hand_over(sandbox->dir, call, err);
    *ret_dir = take_fd(&sandbox->dir);
    return 0;
}

static int serve_offline(int dir, struct call *call, struct error *err)
{
    const struct call_handler *handler =
        call_has(call->id, WORKS_OFFLINE) ? call_find(offline_process_calls, call) : NULL;
    struct process_read_request read = {0};

    if (call->id == CALL_PROCESS_READ &&
        call_decode(call, process_read_request_target(&read), err) < 0)
        return error_pass(err);
    if (!handler || read.start)
        return error_refuse(err, EBUSY, REASON_SANDBOX_NOT_RUNNING, "the sandbox is not running");
    return handler->run(&dir, call, err);
}

int forward_call(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    struct call_target target = {0};
    auto_fd int offline_dir = -1;

    if (call_decode(call, call_target_target(&target), err) < 0)
        return error_pass(err);
    if (*target.snapshot.text || target.from_disk)
        return diff_serve_file_call(node, &target, call, err);
    if (*target.build_vm.text) {
        auto_fd int build_vm = build_vm_folder(node, &target.build_vm, err);
        return build_vm < 0 ? build_vm : hand_over(build_vm, call, err);
    }
    if (require_id(&target.sandbox, "sandbox", err) < 0)
        return error_pass(err);

    /* The first try does not hold the sandbox, so a snapshot that is being synced delays no
     * command. */
    auto_fd int dir = folder_open(node->sandboxes_dir, target.sandbox.text, err);
    if (dir >= 0 && hand_over(dir, call, err) >= 0)
        return 0;
    if (hand_over_once_settled(node, &target.sandbox, call, &offline_dir, err) < 0)
        return error_pass(err);
    return call->replied ? 0 : serve_offline(offline_dir, call, err);
}
