/* A bench is the VM in which a stage of a build runs. It lives in a slot, for as long as the
 * connection that opened it, so a build that is cut off leaves nothing. */
#include <poll.h>

#include "lib/base/copy.h"
#include "lib/base/unix_socket.h"
#include "lib/snapshot/snapshot.h"
#include "node/build/cache.h"
#include "node/build/packing.h"
#include "node/calls.h"
#include "node/pool/capacity.h"
#include "node/pool/machine.h"
#include "node/pool/spare_vm.h"
#include "node/sandbox/settle.h"
#include "protocol/keeper/folder.h"
#include "protocol/packer.h"
#include "protocol/reasons.h"

#define EXPORT_TIMEOUT_MS 60000
/* Tells its slot from those of warm VMs and helpers, which no caller may reach. */
#define BUILD_VM_MARK "bench"

static int make_disk(const struct node *node, const json_t *request, const json_t *machine, int dir,
                     struct error *err)
{
    const char *step = json_get_text(request, "step", NULL);
    auto_free char *path = NULL;

    if (!step)
        return disk_format(dir, SANDBOX_DISK, json_get_integer(machine, "disk_mib", 0), 0, err);
    if (cache_path(request, "step", step, &path, err) < 0)
        return error_pass(err);
    return file_copy(node->dir, path, dir, SANDBOX_DISK, err);
}

static int run_build_vm(struct sandbox *stand_in, struct spare_vm *spare_vm, struct call *call,
                        struct error *err)
{
    const struct node *node = stand_in->node;
    const json_t *request = call->request;
    auto_json json_t *machine = NULL;

    if (machine_compose(node, json_get_text(request, "project", ""),
                        json_object_get(request, "images"), json_object_get(request, "resources"),
                        &machine, err) < 0 ||
        capacity_admit(stand_in, machine, err) < 0 ||
        file_replace(spare_vm->dir, BUILD_VM_MARK, bytes_of_text(""), 0600, SURVIVES_CRASH, err) <
            0 ||
        make_disk(node, request, machine, spare_vm->dir, err) < 0)
        return error_pass(err);
    json_object_set_new(machine, "builds", json_true());

    auto_json json_t *record =
        json_pack("{sO s{ss}}", "machine", machine, "identity", "hostname", "build");
    json_object_update_missing(record, call->request);
    auto_json json_t *arguments = sandbox_start_arguments(node, record, "fresh");
    spare_vm->keeper = keeper_start(node, spare_vm->dir, arguments, err);
    if (spare_vm->keeper < 0)
        return error_pass(err);
    call->result = json_pack("{ss}", "bench", spare_vm->name.text);
    if (call_reply(call, err) < 0)
        return error_pass(err);
    (void)io_wait(call->fd, POLLIN, FOREVER);
    return 0;
}

static int open_build_vm(void *node, struct call *call, struct error *err)
{
    struct sandbox stand_in = {.node = node};
    struct spare_vm spare_vm;

    if (spare_vm_make(node, &spare_vm, err) < 0)
        return error_pass(err);
    int result = run_build_vm(&stand_in, &spare_vm, call, err);
    spare_vm_discard(node, &spare_vm);
    capacity_release(&stand_in);
    return result;
}

int build_vm_folder(const struct node *node, const json_t *request, struct error *err)
{
    struct uuid id;

    if (request_id(request, "bench", &id, err) < 0)
        return error_pass(err);

    auto_fd int folder = folder_open(node->pool_dir, id.text, err);
    if (folder >= 0 && !file_exists(folder, BUILD_VM_MARK))
        return error_refuse(err, EINVAL, REASON_BAD_VALUE, "bench names no VM of a build");
    return folder < 0 ? folder : take_fd(&folder);
}

static int keep_step(void *node, struct call *call, struct error *err)
{
    auto_json json_t *arguments = json_pack("{sb}", "end_processes", true);
    auto_fd int dir = build_vm_folder(node, call->request, err);
    auto_free char *path = NULL;

    if (dir < 0 ||
        cache_path(call->request, "step", json_get_text(call->request, "step", NULL), &path, err) <
            0 ||
        keeper_call(dir, "vm.copy_disk", arguments, NULL, err) < 0)
        return error_pass(err);
    return cache_adopt(node, dir, SANDBOX_DRAFT "/" SNAPSHOT_DISK, path, err);
}

static int export_changes(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    auto_fd int dir = build_vm_folder(node, call->request, err);
    auto_fd int keeper = dir < 0 ? dir : unix_connect(dir, KEEPER_SOCKET, err);
    char image[DIGEST_SIZE];

    if (keeper < 0)
        return error_pass(err);
    auto_fd int file = openat(dir, "layer", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0)
        return error_set(err, errno, "store the build's changes");

    auto_json json_t *layers = json_pack("[{ss++}]", "path", POOL_FOLDER "/",
                                         json_get_text(call->request, "bench", ""), "/layer");
    if (channel_call(keeper, "file.export", NULL, NULL, EXPORT_TIMEOUT_MS, err) < 0 ||
        cache_receive(node, keeper, file, NULL, err) < 0 ||
        pack_image(node, layers, PACKER_OVER_UNKNOWN, image, err) < 0)
        return error_pass(err);
    call->result = json_pack("{ss}", "image", image);
    return 0;
}

const struct call_handler build_vm_calls[] = {{CALL_BUILD_VM_OPEN, open_build_vm},
                                              {CALL_BUILD_VM_KEEP, keep_step},
                                              {CALL_BUILD_VM_EXPORT, export_changes},
                                              {0}};
