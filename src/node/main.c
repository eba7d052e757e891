/* berth-node: the node of berth serve and of berth node, and the commands that need a node's code
 * without a server. It keeps root. lib/task/task.h says how it is started. */
#include "lib/base/log.h"
#include "lib/task/task.h"
#include "lib/vmm/vmm.h"
#include "node/node.h"

static int serve(const struct task *task, struct error *err)
{
    const struct config *config = &task->config;
    struct error cause;

    task_set_name("node");
    if (config->cgroup) {
        if (vmm_move_to_cgroup(config->cgroup, err) < 0)
            return error_pass(err);
        if (vmm_prepare_host(&cause) < 0)
            log_warning("VMs get no cgroup limits, since %s; %s", cause.text, vmm_cgroup_advice());
    }
    return node_run(task->home, config, task->request.kind == TASK_CLUSTER_NODE, task->listener,
                    task->ready, err);
}

static int run(const struct task *task, struct error *err)
{
    const struct task_request *request = &task->request;

    switch (request->kind) {
    case TASK_LONE_NODE:
    case TASK_CLUSTER_NODE:
        return serve(task, err);
    case TASK_TRY_VMM:
        return node_try(task->home, &task->config, request->vmm, err);
    case TASK_CHECK_BUCKET:
        return node_bucket_is_set_up(&task->config, err);
    case TASK_PUBLISH:
        return node_publish(task->home, &task->config, request->publishing, err);
    case TASK_ENCRYPT_BUCKET:
        return node_encrypt_bucket(task->home, &task->config, request->trusts_bucket, err);
    default:
        return error_say(err, EINVAL, "that is no task of " NODE_PROGRAM);
    }
}

int main(int argc, char **argv)
{
    return task_main(argc, argv, run);
}
