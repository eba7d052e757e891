#include "node/sandbox/diff.h"

#include <poll.h>
#include <stdio.h>

#include "lib/base/copy.h"
#include "lib/snapshot/snapshot.h"
#include "node/handlers.h"
#include "node/pool/pins.h"
#include "node/remote/remote_snapshots.h"
#include "node/sandbox/helper_vm.h"
#include "node/sandbox/settle.h"
#include "protocol/guest_calls/diff.h"
#include "protocol/link/diff_ops.h"
#include "protocol/link/guest_machine.h"

/* A diff refuses a damaged snapshot. A file call may rescue what it can, and its reply then warns.
 */
static int open_snapshot(const struct node *node, const char *path, struct call *call,
                         struct snapshot_manifest *ret, struct error *err)
{
    struct error unreadable;

    if (remote_need_snapshot(node, path, err) == 0 &&
        snapshot_check(node->dir, path, &call->arena, ret, err) == 0)
        return 0;
    if (!error_is(err, REASON_SNAPSHOT_DAMAGED) || call->id == CALL_DIFF ||
        snapshot_read_manifest(node->dir, path, &call->arena, ret, &unreadable) < 0)
        return error_pass(err);

    struct file_notice notice = {
        arena_format(&call->arena, "%s; its files may be damaged too", err->text)};
    call_amend(call, file_notice_message(&notice));
    return 0;
}

static int copy_snapshot_disk(const struct work_folder *folder, const struct uuid *id,
                              const char *name, struct call *call, struct template_images *ret,
                              struct error *err)
{
    auto_free char *path = snapshot_path_of(id);
    auto_free char *disk = text_format("%s/" SNAPSHOT_DISK, path);
    struct snapshot_manifest manifest = {0};

    if (open_snapshot(folder->node, path, call, &manifest, err) < 0)
        return error_pass(err);
    pins_add_machine(&manifest.machine);
    *ret = manifest.machine.template.images;
    return file_copy(folder->node->dir, disk, folder->dir, name, err);
}

static int copy_sandbox_disk(const struct work_folder *folder, const struct uuid *id,
                             const char *name, struct template_images *ret, struct error *err)
{
    auto_sandbox struct sandbox *sandbox = NULL;

    if (sandbox_acquire_existing(folder->node, id, &sandbox, err) < 0)
        return error_pass(err);
    *ret = sandbox->record->machine.template.images;
    if (!sandbox_is_live(sandbox))
        return file_copy(sandbox->dir, SANDBOX_DISK, folder->dir, name, err);
    if (keeper_call(sandbox->dir, rpc_vm_copy_disk(NULL, NULL, NULL), err) < 0) {
        sandbox_settle(sandbox);
        return error_pass(err);
    }
    if (renameat(sandbox->dir, SANDBOX_DRAFT "/" SNAPSHOT_DISK, folder->dir, name) < 0)
        return error_set(err, errno, "take the copy of the disk");
    return tree_remove(sandbox->dir, SANDBOX_DRAFT, err);
}

static void attach_asset(struct helper_vm *helper, int slot, const struct digest *asset)
{
    auto_free char *file = text_format("../../" ASSETS_FOLDER "/%s", asset->hex);

    helper_vm_attach(helper, slot, file);
}

static void attach_images(struct helper_vm *helper, int side, const struct template_images *images)
{
    attach_asset(helper, HELPER_IMAGE_SLOT(side), &images->image);
    if (*images->under.hex)
        attach_asset(helper, HELPER_UNDER_SLOT(side), &images->under);
}

/* Attaches a copy of a disk and the images under it, and says which images those are. */
static int attach_side(struct helper_vm *helper, int side, const struct diff_disk *disk,
                       struct call *call, struct template_images *ret, struct error *err)
{
    const struct work_folder *folder = &helper->vm.folder;
    auto_free char *name = text_format("side%d", side);

    if ((*disk->snapshot.text ? copy_snapshot_disk(folder, &disk->snapshot, name, call, ret, err)
                              : copy_sandbox_disk(folder, &disk->sandbox, name, ret, err)) < 0)
        return error_pass(err);
    helper_vm_attach(helper, side, name);
    attach_images(helper, side, ret);
    return 0;
}

static int let_helper_serve(struct helper_vm *helper, struct call *call, struct error *err)
{
    auto_fd int served = keeper_hand_over(helper->vm.folder.dir, call, err);

    if (served < 0)
        return error_pass(err);
    (void)io_wait(served, POLLIN, FOREVER);
    return 0;
}

int diff_serve_file_call(const struct node *node, const struct call_target *target,
                         struct call *call, struct error *err)
{
    auto_helper_vm struct helper_vm helper = {0};
    struct diff_disk disk = {target->sandbox, target->snapshot};
    struct template_images images = {0};

    if (helper_vm_open(node, target->project ? target->project : "", &helper, err) < 0 ||
        attach_side(&helper, 0, &disk, call, &images, err) < 0 || helper_vm_start(&helper, err) < 0)
        return error_pass(err);

    struct helper_disks disks = {helper.filled_slots};
    if (keeper_call(helper.vm.folder.dir, rpc_helper_enter(&disks, NULL, NULL), err) < 0)
        return error_pass(err);
    return let_helper_serve(&helper, call, err);
}

static int diff(void *node, struct call *call, struct error *err)
{
    auto_helper_vm struct helper_vm helper = {0};
    struct diff_arguments request = {0};
    struct template_images older = {0}, newer = {0};

    if (call_decode(call, diff_arguments_target(&request), err) < 0 ||
        helper_vm_open(node, request.project ? request.project : "", &helper, err) < 0 ||
        (!request.from.is_template &&
         attach_side(&helper, 0, &request.from, call, &older, err) < 0) ||
        attach_side(&helper, 1, &request.to, call, &newer, err) < 0)
        return error_pass(err);
    if (request.from.is_template) {
        older = newer;
        attach_images(&helper, 0, &older);
    }

    struct helper_disks disks = {
        helper.filled_slots,
        message_equal(template_images_message(&older), template_images_message(&newer))};
    call_amend(call, helper_disks_message(&disks));
    return helper_vm_start(&helper, err) < 0 ? error_pass(err)
                                             : let_helper_serve(&helper, call, err);
}

const struct call_handler diff_calls[] = {
    {CALL_DIFF, diff},
    {0},
};
