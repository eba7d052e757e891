/* The calls by which control finds, restores and deletes what its database does not name. */
#include "lib/snapshot/snapshot.h"
#include "lib/vmm/vmm.h"
#include "node/calls.h"
#include "node/pool/spare_vm.h"
#include "node/remote/asset_sync.h"
#include "node/remote/orphans.h"
#include "node/remote/stored_copy.h"
#include "protocol/reasons.h"

static int discard_sandbox(void *node, struct call *call, struct error *err)
{
    struct visit unused;
    struct uuid id;

    if (remote_visit(node, call, &unused, err) < 0 ||
        request_id(call->request, "sandbox", &id, err) < 0)
        return error_pass(err);

    /* Control may have brought the sandbox back here since it decided that this copy must go. */
    auto_sandbox struct sandbox *sandbox = sandbox_acquire(node, &id);
    auto_json json_t *status = sandbox_status(sandbox);
    if (status && !json_equal(json_object_get(status, "revision"),
                              json_object_get(call->request, "if_revision")))
        return error_refuse(err, EBUSY, REASON_WRONG_STATE, "the sandbox has changed since");
    return orphans_discard(sandbox, err);
}

static int take_inventory(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    auto_json json_t *ids = folder_ids(node, SANDBOXES_FOLDER);
    json_t *sandboxes = json_object();

    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        auto_fd int dir = folder_open(node->sandboxes_dir, id, err);
        auto_free char *key = stored_copy_key(dir, false);

        json_object_set_new(sandboxes, id, json_string(key));
    }
    call->result = json_pack("{so so so so}", "sandboxes", sandboxes, "snapshots",
                             folder_ids(node, SNAPSHOTS_FOLDER), "volumes",
                             folder_ids(node, VOLUMES_FOLDER), "orphans", orphans_list(node));
    return 0;
}

static int describe_folder(int dir, json_t *status, json_t **ret, struct error *err)
{
    auto_json json_t *record = NULL, *manifest = NULL;

    if (json_read_file(dir, SANDBOX_RECORD, RECORD_FORMAT, &record, err) < 0)
        return error_pass(err);
    /* One whose memory is damaged can still be woken cold. */
    (void)snapshot_check(dir, SANDBOX_SAVED, &manifest, err);

    const json_t *engine = json_object_get(json_object_get(manifest, "machine"), "engine");
    *ret = json_pack("{sO* sO* sO* sO* sO so*}", "project", json_object_get(record, "project"),
                     "machine", json_object_get(record, "machine"), "env",
                     json_object_get(json_object_get(record, "identity"), "env"), "secrets",
                     json_object_get(record, "secrets"), "status", status, "host_class",
                     engine ? vmm_host_class(engine) : NULL);
    return 0;
}

static int describe_sandbox(const struct node *node, struct call *call, struct error *err)
{
    auto_sandbox struct sandbox *sandbox = NULL;

    if (sandbox_acquire_existing(node, call->request, &sandbox, err) < 0)
        return error_pass(err);

    auto_json json_t *status = sandbox_status(sandbox);
    return describe_folder(sandbox->dir, status, &call->result, err);
}

static int describe_download(int scratch, json_t **ret, struct error *err)
{
    auto_fd int dir = folder_open(scratch, DOWNLOAD_NAME, err);
    auto_json json_t *status =
        json_pack("{ss}", "state",
                  state_word(file_exists(dir, SANDBOX_SAVED) ? STATE_SUSPENDED : STATE_STOPPED));

    return dir < 0 ? dir : describe_folder(dir, status, ret, err);
}

/* The download also shows that the state is whole, before a sandbox is made to depend on it. */
static int describe_parcel(const struct node *node, const struct visit *visit, const char *key,
                           json_t **ret, struct error *err)
{
    struct spare_vm scratch = NO_SPARE_VM;
    int result = orphans_upload(node, visit, key, err) < 0 ||
                         spare_vm_make(node, &scratch, err) < 0 ||
                         remote_download_sandbox(node, visit, key, scratch.dir, err) < 0
                     ? error_pass(err)
                     : describe_download(scratch.dir, ret, err);

    spare_vm_discard(node, &scratch);
    return result;
}

static int describe_snapshot(const struct node *node, const struct visit *visit, const char *id,
                             json_t **ret, struct error *err)
{
    auto_free char *path = text_format(SNAPSHOTS_FOLDER "/%s", id);
    auto_json json_t *manifest = NULL;

    if (remote_fetch_snapshot(node, visit, path, err) < 0 ||
        snapshot_check(node->dir, path, &manifest, err) < 0)
        return error_pass(err);
    *ret = json_pack("{sO* sI}", "machine", json_object_get(manifest, "machine"), "size_bytes",
                     (json_int_t)snapshot_size(node->dir, path));
    return 0;
}

static int describe_volume(const struct node *node, const char *id, json_t **ret, struct error *err)
{
    auto_free char *disk = text_format(VOLUMES_FOLDER "/%s/disk", id);
    struct stat status;

    if (fstatat(node->dir, disk, &status, 0) < 0)
        return error_set(err, errno, "find %s", disk);
    *ret = json_pack("{sI}", "size_bytes", (json_int_t)status.st_size);
    return 0;
}

static int request_key(const json_t *request, const char **ret, struct error *err)
{
    *ret = json_get_text(request, "key", "");
    if (!parcel_is_key(*ret) ||
        !(text_starts_with(*ret, SANDBOXES_FOLDER "/") ||
          text_starts_with(*ret, SNAPSHOTS_FOLDER "/")) ||
        strlen(strchr(*ret, '/')) != (size_t)2 * (1 + UUID_LENGTH))
        return error_say(err, EINVAL,
                         "the call needs the key of a sandbox's or a snapshot's parcel");
    return 0;
}

static int describe(void *node, struct call *call, struct error *err)
{
    struct visit visit;
    const char *key;
    struct uuid id;

    if (remote_visit(node, call, &visit, err) < 0)
        return error_pass(err);
    if (json_object_get(call->request, "sandbox"))
        return describe_sandbox(node, call, err);
    if (uuid_parse(json_get_text(call->request, "snapshot", NULL), &id))
        return describe_snapshot(node, &visit, id.text, &call->result, err);
    if (uuid_parse(json_get_text(call->request, "volume", NULL), &id))
        return describe_volume(node, id.text, &call->result, err);
    if (request_key(call->request, &key, err) < 0)
        return error_pass(err);
    return describe_parcel(node, &visit, key, &call->result, err);
}

static int delete_parcel(void *node, struct call *call, struct error *err)
{
    struct visit visit;
    const char *key;

    if (remote_visit(node, call, &visit, err) < 0 || request_key(call->request, &key, err) < 0)
        return error_pass(err);
    return orphans_delete(node, &visit, key, err);
}

const struct call_handler orphan_calls[] = {
    {CALL_SANDBOX_DISCARD, discard_sandbox},
    {CALL_NODE_INVENTORY, take_inventory},
    {CALL_ORPHAN_DESCRIBE, describe},
    {CALL_ORPHAN_DELETE, delete_parcel},
    {0},
};
