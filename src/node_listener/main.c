/* berth-node-listener: takes the TLS connections of a cluster's servers, and relays each to the
 * node's socket. Anyone who can reach the port can talk to it, so it has no privilege, and can open
 * no file. lib/task/task.h says how it is started. */
#include "lib/cluster/keys.h"
#include "lib/cluster/node_listener.h"
#include "lib/config/bucket_url.h"
#include "lib/task/api_account.h"
#include "lib/task/task.h"
#include "node_listener/confine.h"

static int run(const struct task *task, struct error *err)
{
    SSL_CTX *context = NULL;

    if (task->request.kind != TASK_NODE_LISTENER)
        return error_say(err, EINVAL, "that is no task of " NODE_LISTENER_PROGRAM);
    /* Operators and the Helm chart's probe know the process by this name. */
    task_set_name("gate");
    if (task->config.bucket_url)
        bucket_forget_environment();
    if (cluster_keys_load_node_trust(&task->config, &context, err) < 0 ||
        task_drop_privileges(task, API_ACCOUNT, err) < 0 || node_listener_filter_calls(err) < 0)
        return error_pass(err);
    node_listener_run(task->listener, task->socket_dir, context);
}

int main(int argc, char **argv)
{
    return task_main(argc, argv, run);
}
