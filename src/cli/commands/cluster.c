/* Commands that are run on the hosts of a cluster. */
#include "cli/commands/commands.h"
#include "cli/terminal/print.h"
#include "lib/base/unix_socket.h"
#include "lib/cluster/keys.h"
#include "lib/config/btrfs.h"
#include "lib/config/home.h"
#include "lib/task/api_account.h"
#include "lib/task/task.h"
#include "protocol/node/node_calls.h"
#include "protocol/node/remote_calls.h"

static int make_certificates(const struct arguments *arguments, struct error *err)
{
    const char *path = arguments->operands[0];
    auto_fd int dir = folder_make(AT_FDCWD, path, 0700, err);

    if (dir < 0 || cluster_keys_make(dir, err) < 0)
        return error_wrap(err, "make certificates in %s", path);
    print_notice("wrote ca.pem, server.pem, server.key, node.pem and node.key in %s", path);
    return 0;
}

static int call_own_node(int home, struct rpc rpc, struct error *err)
{
    auto_fd int folder = folder_open(home, "run", err);
    auto_fd int fd = folder < 0 ? -1 : unix_connect(folder, "node.sock", err);

    if (fd < 0)
        return error_wrap(err, "`berth node` must be running in this home");
    return rpc_call(fd, rpc, FOREVER, err);
}

static int leave(const struct arguments *arguments, struct error *err)
{
    auto_fd int home = home_open(err);

    return home < 0 ? home : call_own_node(home, rpc_node_leave(NULL, NULL, NULL), err);
}

static int copy_database(int home, const struct config *config, struct uuid node, struct error *err)
{
    auto_fd int folder = folder_open(home, "control", err);
    struct stat status;

    if (folder < 0)
        return error_pass(err);
    /* The copy is made without root, and a restored folder or database may still be root's. */
    if (fstat(folder, &status) == 0 && (status.st_uid == 0 || status.st_uid == API_ACCOUNT) &&
        api_account_give_folder(folder, err) < 0)
        return error_pass(err);
    return task_run(SERVER_PROGRAM, config, (struct task_request){TASK_COPY_DATABASE, .node = node},
                    (struct task_resources){.control_dir = &folder}, err);
}

static int move_in(const struct arguments *arguments, struct error *err)
{
    auto_config struct config config = {0};
    auto_arena struct arena arena = {0};
    struct node_info info = {0};
    auto_fd int home = home_open(err);

    if (home < 0 || config_load(home, &config, err) < 0 ||
        call_own_node(home, rpc_node_info(NULL, &arena, &info), err) < 0)
        return error_pass(err);
    if (!config.database || !file_exists(home, "control/berth.db"))
        return error_say(err, EINVAL,
                         "the home needs a database of its own, and the cluster's as `database` in "
                         "berth.conf");
    if (!*info.boot.text)
        return error_say(err, EBUSY, "run `berth shutdown`, and then `berth node` in this home");
    if (call_own_node(home, rpc_node_publish(NULL, NULL, NULL), err) < 0 ||
        copy_database(home, &config, info.node, err) < 0)
        return error_pass(err);
    print_notice("the cluster has this home's content; start its servers with this home's token");
    return 0;
}

static const struct option_rule encrypt_options[] = {
    {"trust-bucket", 0, NULL, "accept all that is in it, though this home cannot vouch for that"},
    {0},
};

static int encrypt_bucket(const struct arguments *arguments, struct error *err)
{
    auto_config struct config config = {0};
    auto_fd int home = home_open(err);

    if (home < 0 || config_load(home, &config, err) < 0)
        return error_pass(err);
    if (!config.bucket_url)
        return error_say(err, EINVAL, "berth.conf sets no bucket; run this in a node's home");

    auto_fd int claim = home_claim(home, err);
    if (claim < 0)
        return error_wrap(err, "end every node first");
    if (btrfs_mount_home(home, err) < 0)
        return error_pass(err);

    struct task_request request = {TASK_ENCRYPT_BUCKET,
                                   .trusts_bucket = option_given(arguments, "trust-bucket")};
    int count =
        task_run(NODE_PROGRAM, &config, request, (struct task_resources){&home, &claim}, err);
    if (count < 0)
        return error_wrap(err, "encrypt the bucket");
    print_notice("the bucket is encrypted, and nodes can start; objects encrypted now: %d", count);
    return 0;
}

const struct command cluster_commands[] = {
    {.name = "node leave",
     .summary = "Suspend the sandboxes of this home's node, before it is ended",
     .details = "They wake when the node is back, or on another once they are in the bucket. The\n"
                "node starts no VM until it is restarted.",
     .run = leave},
    {.name = "cluster move-in",
     .summary = "Make this home's content that of a new cluster, whose node it becomes",
     .details = "Shut the home's server down, give berth.conf the cluster's settings, start\n"
                "`berth node`, and run this before the cluster's first server starts.",
     .run = move_in},
    {.name = "cluster encrypt-bucket",
     .summary = "Encrypt a bucket that an earlier release has filled",
     .details = "End every node, and run this in the home of one of them. It reads and writes all\n"
                "that the bucket holds. If it is cut off, run it again.",
     .options = {encrypt_options},
     .run = encrypt_bucket},
    {.name = "cluster certs",
     .synopsis = "DIR",
     .summary = "Make the certificates by which servers and nodes know each other",
     .details =
         "Each server takes ca.pem, server.pem and server.key as cluster-ca, cluster-cert and\n"
         "cluster-key. Each node takes ca.pem, node.pem and node.key, and must not have\n"
         "server.key. They last 10 years.",
     .min_operands = 1,
     .max_operands = 1,
     .run = make_certificates},
    {0},
};
