/* Calls that a sandbox's keeper serves. */
#include "lib/output/offline.h"
#include "node/calls.h"
#include "node/sandbox/settle.h"
#include "protocol/condition.h"
#include "protocol/reasons.h"

static int hand_over(int dir, struct call *call, struct error *err)
{
    auto_fd int connection = keeper_hand_over(dir, call->fd, call->request, err);

    if (connection < 0)
        return error_pass(err);
    call->replied = true;
    return 0;
}

/* Hands the call over, or else gives the folder of a sandbox that has no keeper. */
static int hand_over_once_settled(const struct node *node, struct call *call, int *ret_dir,
                                  struct error *err)
{
    auto_sandbox struct sandbox *sandbox = NULL;

    if (sandbox_acquire_existing(node, call->request, &sandbox, err) < 0)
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

int forward_call(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    const char *name = json_get_text(call->request, "call", "");
    auto_fd int offline_dir = -1;
    struct uuid id;

    if (!call_has(call->id, TO_KEEPER))
        return error_say(err, ENOSYS, "the node has no call %s; upgrade berth on it", name);
    if (json_object_get(call->request, "snapshot") ||
        json_get_flag(call->request, "from_disk", false))
        return diff_serve_file_call(node, call, err);
    if (json_object_get(call->request, "bench")) {
        auto_fd int build_vm = build_vm_folder(node, call->request, err);
        return build_vm < 0 ? build_vm : hand_over(build_vm, call, err);
    }
    if (request_id(call->request, "sandbox", &id, err) < 0)
        return error_pass(err);

    /* First without the sandbox's lock, so that a snapshot being synced holds up no command. */
    auto_fd int dir = folder_open(node->sandboxes_dir, id.text, err);
    if (dir >= 0 && hand_over(dir, call, err) >= 0)
        return 0;
    if (hand_over_once_settled(node, call, &offline_dir, err) < 0)
        return error_pass(err);
    if (call->replied)
        return 0;

    const struct call_handler *offline = call_find(offline_process_calls, call);
    if (!offline || json_object_get(call->request, "start"))
        return error_refuse(err, EBUSY, REASON_SANDBOX_NOT_RUNNING, "the sandbox is not running");
    return offline->run(&offline_dir, call, err);
}
