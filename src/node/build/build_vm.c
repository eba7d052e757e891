#include "node/build/build_vm.h"

#include <poll.h>

#include "lib/base/copy.h"
#include "lib/image/disk.h"
#include "lib/snapshot/snapshot.h"
#include "node/build/cache.h"
#include "node/build/packing.h"
#include "node/handlers.h"
#include "node/pool/machine.h"
#include "node/pool/spare_vm.h"
#include "node/sandbox/settle.h"
#include "protocol/guest_calls/file.h"
#include "protocol/images/build_vm_calls.h"
#include "protocol/packer.h"

#define EXPORT_TIMEOUT_MS 60000
/* This file tells a build VM's folder from those of warm and helper VMs, which no caller may reach.
 */
#define BUILD_VM_MARK "bench"

static int make_disk(const struct node *node, const struct build_vm_open_request *request,
                     const struct machine *machine, int dir, struct error *err)
{
    auto_free char *path = NULL;

    if (!*request->step.hex)
        return disk_format(dir, SANDBOX_DISK, machine->size.disk_mib, 0, err);
    if (cache_path(request->project, CACHED_STEP, request->step.hex, &path, err) < 0)
        return error_pass(err);
    return file_copy(node->dir, path, dir, SANDBOX_DISK, err);
}

static int run_build_vm(const struct node *node, const struct build_vm_open_request *request,
                        struct capacity_share *share, struct spare_vm *vm, struct call *call,
                        struct error *err)
{
    struct template template = {.images = request->images};
    struct sandbox_document record = {request->project, .identity = {"build"},
                                      .rules = request->rules, .secrets = request->secrets};
    int dir = vm->folder.dir;

    if (machine_compose(node, request->project, &template, request->resources, &call->arena,
                        &record.machine, err) < 0 ||
        capacity_admit(node, share, &record.machine, err) < 0 ||
        file_replace(dir, BUILD_VM_MARK, bytes_of_text(""), 0600, SURVIVES_CRASH, err) < 0 ||
        make_disk(node, request, &record.machine, dir, err) < 0)
        return error_pass(err);
    record.machine.is_for_build = true;

    struct vm_start start = sandbox_start_request(node, &record, HISTORY_FRESH, &call->arena);
    vm->keeper = keeper_start(node, dir, &start, err);
    if (vm->keeper < 0)
        return error_pass(err);
    call_set_result(call, build_vm_opened_message(&(struct build_vm_opened){vm->folder.name}));
    if (call_reply(call, err) < 0)
        return error_pass(err);
    (void)io_wait(call->fd, POLLIN, FOREVER);
    return 0;
}

static int open_build_vm(void *node, struct call *call, struct error *err)
{
    struct build_vm_open_request request = {0};
    struct capacity_share share = {0};
    struct spare_vm vm = NO_SPARE_VM;

    if (call_decode(call, build_vm_open_request_target(&request), err) < 0 ||
        spare_vm_make(node, &vm, err) < 0)
        return error_pass(err);
    int result = run_build_vm(node, &request, &share, &vm, call, err);
    spare_vm_discard(&vm);
    capacity_release(&share);
    return result;
}

int build_vm_folder(const struct node *node, const struct uuid *id, struct error *err)
{
    if (require_id(id, "bench", err) < 0)
        return error_pass(err);

    auto_fd int folder = folder_open(node->pool_dir, id->text, err);
    if (folder >= 0 && !file_exists(folder, BUILD_VM_MARK))
        return error_refuse(err, EINVAL, REASON_BAD_VALUE, "bench names no VM of a build");
    return folder < 0 ? folder : take_fd(&folder);
}

static int keep_step(void *node, struct call *call, struct error *err)
{
    struct build_vm_keep_request request = {0};
    struct call_target target = {0};
    struct vm_copy_disk copy = {.end_processes = true};
    auto_free char *path = NULL;

    if (call_decode(call, build_vm_keep_request_target(&request), err) < 0 ||
        call_decode(call, call_target_target(&target), err) < 0)
        return error_pass(err);

    auto_fd int dir = build_vm_folder(node, &target.build_vm, err);
    if (dir < 0 || cache_path(request.project, CACHED_STEP, request.step.hex, &path, err) < 0 ||
        keeper_call(dir, rpc_vm_copy_disk(&copy, NULL, NULL), err) < 0)
        return error_pass(err);
    return cache_adopt(node, dir, SANDBOX_DRAFT "/" SNAPSHOT_DISK, path, err);
}

static int export_changes(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    struct rpc export = rpc_file_export(NULL, NULL, NULL);
    struct call_target target = {0};
    struct build_vm_exported reply = {0};

    if (call_decode(call, call_target_target(&target), err) < 0)
        return error_pass(err);

    auto_fd int dir = build_vm_folder(node, &target.build_vm, err);
    auto_fd int keeper = dir < 0 ? dir : keeper_ask(dir, export, err);
    if (keeper < 0)
        return error_pass(err);
    auto_fd int file = openat(dir, "layer", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0)
        return error_set(err, errno, "store the build's changes");

    struct layer_file layer = {
        arena_format(&call->arena, POOL_FOLDER "/%s/layer", target.build_vm.text)};
    if (rpc_await(keeper, export, EXPORT_TIMEOUT_MS, err) < 0 ||
        cache_receive(node, keeper, file, NULL, err) < 0 ||
        pack_image(node, (struct layer_files){&layer, 1}, PACKER_OVER_UNKNOWN, &reply.image, err) <
            0)
        return error_pass(err);
    call_set_result(call, build_vm_exported_message(&reply));
    return 0;
}

const struct call_handler build_vm_calls[] = {
    {CALL_BUILD_VM_OPEN, open_build_vm},
    {CALL_BUILD_VM_KEEP, keep_step},
    {CALL_BUILD_VM_EXPORT, export_changes},
    {0},
};
