/* The node's start, and the tasks that it does without serving. */
#include "node/node.h"

#include <signal.h>
#include <sys/file.h>

#include "lib/base/log.h"
#include "lib/base/program.h"
#include "node/admin/identity.h"
#include "node/admin/staging.h"
#include "node/dispatch.h"
#include "node/pool/boot_snapshot.h"
#include "node/pool/machine.h"
#include "node/pool/pool.h"
#include "node/pool/pressure.h"
#include "node/pool/vmm_choice.h"
#include "node/remote/bucket_mark.h"
#include "node/remote/orphans.h"
#include "node/remote/publish.h"
#include "node/remote/remote.h"
#include "node/sandbox/node_lease.h"
#include "node/sandbox/sealer.h"
#include "node/sandbox/settle.h"

static struct node the_node;

static void serve_request(struct call *call)
{
    dispatch_call(&the_node, call);
}

static int open_node(int home, const struct config *config, struct node *node, struct error *err)
{
    static struct arena forever;
    static bool is_open;

    if (is_open)
        return 0;
    (void)signal(SIGPIPE, SIG_IGN);
    node->config = config;
    node->home = home;
    node->dir = folder_make(home, "node", 0700, err);
    node->pool_dir = node->dir < 0 ? -1 : folder_make(node->dir, POOL_FOLDER, 0700, err);
    node->sandboxes_dir =
        node->pool_dir < 0 ? -1 : folder_make(node->dir, SANDBOXES_FOLDER, 0700, err);
    if (node->sandboxes_dir < 0 || program_find_own("berth-keeper", &node->keeper_program, err) < 0)
        return error_pass(err);
    if (config_compile_ceiling(config, &forever, &node->ceiling, err) < 0 ||
        remote_open(node, err) < 0)
        return error_pass(err);
    if (pipe2(node->life_pipe, O_CLOEXEC) < 0)
        return error_set(err, errno, "create a pipe");
    is_open = true;
    return 0;
}

int node_try(int home, const struct config *config, const struct vmm_build *vmm, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct vm_start start = {0};
    struct spare_vm vm = NO_SPARE_VM;

    if (open_node(home, config, &the_node, err) < 0)
        return error_pass(err);

    /* What is tried here is the home's own kernel and template, not the bucket's. */
    struct node alone = the_node;
    alone.bucket = NULL;
    alone.trial_vmm = vmm;
    if (machine_default(&alone, &arena, &start.machine, err) < 0 ||
        spare_vm_make(&alone, &vm, err) < 0)
        return error_pass(err);

    /* A spare VM runs a command as it starts, so a restore is the whole trial. */
    int result = boot_snapshot_restore(DEFAULT_PROJECT, &vm, &start, NULL, err);
    spare_vm_discard(&vm);
    return result;
}

int node_bucket_is_set_up(const struct config *config, struct error *err)
{
    static const char *const paths[] = {KERNEL_ENTRY, DEFAULT_TEMPLATE_ENTRY};
    auto_arena struct arena arena = {0};
    struct bucket_mark mark = {0};

    /* The bucket stays open, since credentials can be taken from the environment only once. */
    the_node = (struct node){config, .dir = -1};
    if (remote_open(&the_node, err) < 0)
        return error_pass(err);

    struct bucket_session session = {the_node.bucket};
    if (bucket_mark_join(&the_node, &session, &arena, &mark, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        const char *key = arena_format(&arena, CATALOG_PREFIX "%s", paths[i]);
        struct catalog_entry entry = {paths[i]};

        if (bucket_get_document(&session, key, &arena, catalog_entry_target(&entry), err) < 0)
            return err->code == ENOENT ? 0 : error_pass(err);
    }
    return 1;
}

int node_encrypt_bucket(int home, const struct config *config, bool trusts_bucket,
                        struct error *err)
{
    if (open_node(home, config, &the_node, err) < 0)
        return error_pass(err);
    return bucket_mark_migrate(&the_node, trusts_bucket, err);
}

int node_publish(int home, const struct config *config, enum publishing what, struct error *err)
{
    if (open_node(home, config, &the_node, err) < 0 || vmm_choice_start(&the_node, err) < 0)
        return error_pass(err);
    return publish_alone(&the_node, what, err);
}

int node_run(int home, const struct config *config, bool is_leased, int listener, int ready_fd,
             struct error *err)
{
    struct node *node = &the_node;

    log_set_name("node");
    if (open_node(home, config, node, err) < 0 || vmm_choice_start(node, err) < 0)
        return error_pass(err);
    /* A killed server's node may take a moment to die. */
    if (flock(node->sandboxes_dir, LOCK_EX) < 0)
        return error_set(err, errno, "lock the node's folder");
    node->run = uuid_new();
    if (node_lease_start(node, is_leased, err) < 0 ||
        identity_load(node->dir, &node->id, err) < 0 || sandbox_table_start(node, err) < 0 ||
        remote_start(node, err) < 0)
        return error_pass(err);
    settle_all(node);
    staging_clear(node);
    orphans_upload_later(node);
    if (pressure_start(node, err) < 0 || pool_start(node, err) < 0 || sealer_start(node, err) < 0)
        return error_pass(err);
    int result = io_write_all(ready_fd, bytes_of("", 1), FOREVER);
    if (result < 0)
        return error_set(err, result, "tell the server that the node is ready");

    call_serve_forever(listener, serve_request);
}
