/* review.diff, and file calls on a disk. A helper VM does both on copies of the disks. */
#include <poll.h>
#include <stdio.h>

#include "lib/base/copy.h"
#include "lib/image/catalog.h"
#include "lib/snapshot/snapshot.h"
#include "node/calls.h"
#include "node/pool/pins.h"
#include "node/remote/remote.h"
#include "node/sandbox/helper_vm.h"
#include "node/sandbox/settle.h"
#include "protocol/link/diff_ops.h"
#include "protocol/link/guest_machine.h"
#include "protocol/reasons.h"

/* A file call may still save what it can of a damaged snapshot, and its answer then says so. */
static int open_snapshot(const struct node *node, const char *path, json_t *side, json_t **ret,
                         struct error *err)
{
    struct error unreadable;

    if (remote_need_snapshot(node, path, err) == 0 &&
        snapshot_check(node->dir, path, ret, err) == 0)
        return 0;
    if (!error_is(err, REASON_SNAPSHOT_DAMAGED) ||
        !text_starts_with(json_get_text(side, "call", ""), "file.") ||
        snapshot_read_manifest(node->dir, path, ret, &unreadable) < 0)
        return error_pass(err);
    json_object_set_new(side, "notice",
                        json_sprintf("%s; its files may be damaged too", err->text));
    return 0;
}

static int copy_snapshot_disk(struct helper_vm *helper, json_t *side, const char *name,
                              json_t **ret_machine, struct error *err)
{
    auto_json json_t *manifest = NULL;
    struct uuid id;

    if (request_id(side, "snapshot", &id, err) < 0)
        return error_pass(err);
    auto_free char *path = text_format(SNAPSHOTS_FOLDER "/%s", id.text);
    auto_free char *disk = text_format("%s/" SNAPSHOT_DISK, path);
    if (open_snapshot(helper->node, path, side, &manifest, err) < 0)
        return error_pass(err);
    pins_add(manifest);
    if (file_copy(helper->node->dir, disk, helper->spare_vm.dir, name, err) < 0)
        return error_pass(err);
    *ret_machine = json_incref(json_object_get(manifest, "machine"));
    return 0;
}

static int copy_sandbox_disk(struct helper_vm *helper, json_t *side, const char *name,
                             json_t **ret_machine, struct error *err)
{
    auto_sandbox struct sandbox *sandbox = NULL;

    if (sandbox_acquire_existing(helper->node, side, &sandbox, err) < 0)
        return error_pass(err);
    *ret_machine = json_incref(sandbox_machine(sandbox));
    if (!sandbox_is_live(sandbox))
        return file_copy(sandbox->dir, SANDBOX_DISK, helper->spare_vm.dir, name, err);
    if (keeper_call(sandbox->dir, "vm.copy_disk", NULL, NULL, err) < 0) {
        sandbox_settle(sandbox);
        return error_pass(err);
    }
    if (renameat(sandbox->dir, SANDBOX_DRAFT "/" SNAPSHOT_DISK, helper->spare_vm.dir, name) < 0)
        return error_set(err, errno, "take the copy of the disk");
    return tree_remove(sandbox->dir, SANDBOX_DRAFT, err);
}

static void attach_images(struct helper_vm *helper, int number, const json_t *images)
{
    const char *under = json_get_text(images, "under", NULL);
    auto_free char *image_file = text_format("../../assets/%s", json_get_text(images, "image", ""));
    auto_free char *under_file = text_format("../../assets/%s", under ? under : "");

    helper_vm_attach(helper, REVIEW_IMAGE_SLOT(number), image_file);
    if (under)
        helper_vm_attach(helper, REVIEW_UNDER_SLOT(number), under_file);
}

/* Gives the side's {image, under?}. */
static int attach_side(struct helper_vm *helper, int number, json_t *side, json_t **ret_images,
                       struct error *err)
{
    auto_free char *name = text_format("side%d", number);
    auto_json json_t *machine = NULL;

    if ((json_object_get(side, "snapshot") ? copy_snapshot_disk : copy_sandbox_disk)(
            helper, side, name, &machine, err) < 0)
        return error_pass(err);
    *ret_images = template_images(json_object_get(machine, "template"));
    helper_vm_attach(helper, number, name);
    attach_images(helper, number, *ret_images);
    return 0;
}

static int let_helper_serve(struct helper_vm *helper, struct call *call, struct error *err)
{
    auto_fd int served = keeper_hand_over(helper->spare_vm.dir, call->fd, call->request, err);

    if (served < 0)
        return error_pass(err);
    call->replied = true;
    (void)io_wait(served, POLLIN, FOREVER);
    return 0;
}

int diff_serve_file_call(const struct node *node, struct call *call, struct error *err)
{
    auto_helper_vm struct helper_vm helper = {0};
    auto_json json_t *image = NULL;

    if (helper_vm_open(node, json_get_text(call->request, "project", ""), &helper, err) < 0 ||
        attach_side(&helper, 0, call->request, &image, err) < 0 ||
        helper_vm_start(&helper, err) < 0)
        return error_pass(err);

    auto_json json_t *arguments = json_pack("{si}", "filled_slots", helper.filled_slots);
    if (keeper_call(helper.spare_vm.dir, "review.enter", arguments, NULL, err) < 0)
        return error_pass(err);
    return let_helper_serve(&helper, call, err);
}

static int diff(void *node, struct call *call, struct error *err)
{
    json_t *from = json_object_get(call->request, "from");
    bool from_image = json_get_flag(from, "template", false);
    auto_helper_vm struct helper_vm helper = {0};
    auto_json json_t *old_image = NULL;
    auto_json json_t *new_image = NULL;

    if (helper_vm_open(node, json_get_text(call->request, "project", ""), &helper, err) < 0 ||
        (!from_image && attach_side(&helper, 0, from, &old_image, err) < 0) ||
        attach_side(&helper, 1, json_object_get(call->request, "to"), &new_image, err) < 0)
        return error_pass(err);
    if (from_image)
        attach_images(&helper, 0, new_image);
    json_object_set_new(call->request, "filled_slots", json_integer(helper.filled_slots));
    json_object_set_new(call->request, "same_image",
                        json_boolean(from_image || json_equal(old_image, new_image)));
    return helper_vm_start(&helper, err) < 0 ? error_pass(err)
                                             : let_helper_serve(&helper, call, err);
}

const struct call_handler diff_calls[] = {
    {CALL_DIFF, diff},
    {0},
};
