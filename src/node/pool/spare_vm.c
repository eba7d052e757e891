#include "node/pool/spare_vm.h"

#include "lib/snapshot/snapshot.h"

int spare_vm_make(const struct node *node, struct spare_vm *ret, struct error *err)
{
    *ret = NO_SPARE_VM;
    return work_folder_make(node, &ret->folder, err);
}

struct flush {
    int dir;
    const struct sandbox_document *record; /* or NULL */
    struct error err;
};

static void *flush_files(void *argument)
{
    struct flush *flush = argument;

    if (file_sync(flush->dir, SANDBOX_DISK, &flush->err) == 0 && flush->record)
        (void)document_write(flush->dir, SANDBOX_RECORD, sandbox_document_message(flush->record),
                             SURVIVES_POWER_CUT, &flush->err);
    return NULL;
}

static int outcome_of(const struct flush *flush, struct error *err)
{
    if (!flush->err.code)
        return 0;
    *err = flush->err;
    return error_pass(err);
}

int spare_vm_restore(struct spare_vm *vm, const char *snapshot, const struct vm_start *request,
                     const struct sandbox_document *record, struct error *err)
{
    const struct node *node = vm->folder.node;
    auto_fd int source = folder_open(node->dir, snapshot, err);
    auto_free char *from_keeper = text_format("../../%s", snapshot);
    struct flush flush = {vm->folder.dir, record};
    struct vm_start start = *request;
    pthread_t flusher;

    if (source < 0 || snapshot_copy_writable(source, vm->folder.dir, err) < 0)
        return error_pass(err);
    start.restore = from_keeper;

    bool flushing = thread_start(flush_files, &flush, &flusher) == 0;
    vm->keeper = keeper_start(node, vm->folder.dir, &start, err);
    if (flushing)
        pthread_join(flusher, NULL);
    else
        flush_files(&flush);
    return vm->keeper < 0 ? error_pass(err) : outcome_of(&flush, err);
}

int spare_vm_claim(struct spare_vm *vm, const struct vm_start *request,
                   const struct sandbox_document *record, struct error *err)
{
    auto_fd int connection = keeper_ask(vm->folder.dir, rpc_vm_claim(request, NULL, NULL), err);
    struct flush flush = {vm->folder.dir, record};

    if (connection < 0)
        return error_pass(err);
    flush_files(&flush);
    return keeper_await(connection, err) < 0 ? error_pass(err) : outcome_of(&flush, err);
}

void spare_vm_discard(struct spare_vm *vm)
{
    if (vm->folder.node)
        keeper_dismiss(vm->folder.dir, &vm->keeper);
    work_folder_remove(&vm->folder);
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
