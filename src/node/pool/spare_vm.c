#include "node/pool/spare_vm.h"

#include "lib/base/log.h"
#include "lib/snapshot/snapshot.h"
#include "node/sandbox/sandbox.h"

int slot_make(const struct node *node, struct slot *ret, struct error *err)
{
    struct slot slot = SLOT_EMPTY;

    slot.name = uuid_new();
    slot.dir = folder_make(node->pool_dir, slot.name.text, 0700, err);
    if (slot.dir < 0)
        return error_pass(err);
    *ret = slot;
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

int slot_restore(const struct node *node, struct slot *slot, const char *snapshot,
                 json_t *arguments, const json_t *record, struct error *err)
{
    auto_fd int source = folder_open(node->dir, snapshot, err);
    struct flush flush = {slot->dir, record};
    pthread_t flusher;

    if (source < 0 || snapshot_copy_writable(source, slot->dir, err) < 0)
        return error_pass(err);
    json_object_set_new(arguments, "restore", json_sprintf("../../%s", snapshot));

    bool flushing = thread_start(flush_files, &flush, &flusher) == 0;
    slot->keeper = keeper_start(node, slot->dir, arguments, err);
    if (flushing)
        pthread_join(flusher, NULL);
    else
        flush_files(&flush);
    return slot->keeper < 0 ? error_pass(err) : outcome_of(&flush, err);
}

int slot_claim(struct slot *slot, json_t *arguments, const json_t *record, struct error *err)
{
    auto_fd int call = keeper_ask(slot->dir, "vm.claim", arguments, err);
    struct flush flush = {slot->dir, record};

    if (call < 0)
        return error_pass(err);
    flush_files(&flush);
    return keeper_await(call, err) < 0 ? error_pass(err) : outcome_of(&flush, err);
}

void slot_discard(const struct node *node, struct slot *slot)
{
    struct error err;

    if (slot->dir < 0)
        return;
    keeper_dismiss(slot->dir, &slot->keeper);
    close_fd(&slot->dir);
    if (tree_remove(node->pool_dir, slot->name.text, &err) < 0)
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
