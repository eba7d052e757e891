#include "node/pool/spare_vm.h"

#include "lib/base/log.h"
#include "lib/snapshot/snapshot.h"
#include "node/sandbox/sandbox.h"

int spare_vm_make(const struct node *node, struct spare_vm *ret, struct error *err)
{
    struct spare_vm spare_vm = NO_SPARE_VM;

    spare_vm.name = uuid_new();
    spare_vm.dir = folder_make(node->pool_dir, spare_vm.name.text, 0700, err);
    if (spare_vm.dir < 0)
        return error_pass(err);
    *ret = spare_vm;
    return 0;
}

struct flush {
    int dir;
    const json_t *record; /* or NULL */
    struct error err;
};

static void *flush_files(void *argument)
{
    struct flush *flush = argument;

    if (file_sync(flush->dir, SANDBOX_DISK, &flush->err) == 0 && flush->record)
        (void)json_write_file(flush->dir, SANDBOX_RECORD, flush->record, SURVIVES_POWER_CUT,
                              &flush->err);
    return NULL;
}

static int outcome_of(const struct flush *flush, struct error *err)
{
    if (!flush->err.code)
        return 0;
    *err = flush->err;
    return error_pass(err);
}

int spare_vm_restore(const struct node *node, struct spare_vm *spare_vm, const char *snapshot,
                     json_t *arguments, const json_t *record, struct error *err)
{
    auto_fd int source = folder_open(node->dir, snapshot, err);
    struct flush flush = {spare_vm->dir, record};
    pthread_t flusher;

    if (source < 0 || snapshot_copy_writable(source, spare_vm->dir, err) < 0)
        return error_pass(err);
    json_object_set_new(arguments, "restore", json_sprintf("../../%s", snapshot));

    bool flushing = thread_start(flush_files, &flush, &flusher) == 0;
    spare_vm->keeper = keeper_start(node, spare_vm->dir, arguments, err);
    if (flushing)
        pthread_join(flusher, NULL);
    else
        flush_files(&flush);
    return spare_vm->keeper < 0 ? error_pass(err) : outcome_of(&flush, err);
}

int spare_vm_claim(struct spare_vm *spare_vm, json_t *arguments, const json_t *record,
                   struct error *err)
{
    auto_fd int call = keeper_ask(spare_vm->dir, "vm.claim", arguments, err);
    struct flush flush = {spare_vm->dir, record};

    if (call < 0)
        return error_pass(err);
    flush_files(&flush);
    return keeper_await(call, err) < 0 ? error_pass(err) : outcome_of(&flush, err);
}

void spare_vm_discard(const struct node *node, struct spare_vm *spare_vm)
{
    struct error err;

    if (spare_vm->dir < 0)
        return;
    keeper_dismiss(spare_vm->dir, &spare_vm->keeper);
    close_fd(&spare_vm->dir);
    if (tree_remove(node->pool_dir, spare_vm->name.text, &err) < 0)
        log_warning("%s", err.text);
}

int folder_discard(int parent, const char *name, struct error *err)
{
    auto_fd int dir = folder_open(parent, name, err);

    if (dir >= 0) {
        int keeper = keeper_find(dir);
        keeper_dismiss(dir, &keeper);
    }
    return tree_remove(parent, name, err);
}
