#include "node/slot.h"

#include "base/log.h"
#include "snapshot/snapshot.h"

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

static void *flush_disk(void *slot)
{
    struct error ignored;

    (void)file_sync(((struct slot *)slot)->dir, SANDBOX_DISK, &ignored);
    return NULL;
}

int slot_restore_in(const struct node *node, struct slot *slot, const char *snapshot,
                    json_t *arguments, struct error *err)
{
    auto_fd int source = folder_open(node->dir, snapshot, err);

    if (source < 0 || snapshot_copy_writable(source, slot->dir, err) < 0)
        return error_pass(err);

    /* The disk is flushed while the VM starts, which leaves a create little to wait for. */
    pthread_t flusher;
    bool flushing = thread_start(flush_disk, slot, &flusher) == 0;
    json_object_set_new(arguments, "restore", json_sprintf("../../%s", snapshot));
    slot->keeper = keeper_start(node, slot->dir, arguments, err);
    if (flushing)
        pthread_join(flusher, NULL);
    return slot->keeper < 0 ? error_pass(err) : 0;
}

int slot_restore(const struct node *node, const char *snapshot, json_t *arguments, struct slot *ret,
                 struct error *err)
{
    struct slot slot;

    if (slot_make(node, &slot, err) < 0)
        return error_pass(err);
    if (slot_restore_in(node, &slot, snapshot, arguments, err) < 0) {
        slot_discard(node, &slot);
        return error_pass(err);
    }
    *ret = slot;
    return 0;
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
