/* The calls by which control finds, restores and deletes what its database does not name. */
#include "lib/snapshot/snapshot.h"
#include "node/folders.h"
#include "node/handlers.h"
#include "node/remote/asset_sync.h"
#include "node/remote/orphans.h"
#include "node/remote/remote_sandboxes.h"
#include "node/remote/remote_snapshots.h"
#include "node/remote/session.h"
#include "node/remote/stored_copy.h"
#include "protocol/node/remote_calls.h"

static int discard_sandbox(void *node, struct call *call, struct error *err)
{
    struct lifecycle_request request = {0};
    struct bucket_session unused;

    if (remote_session_of(node, call, &unused, err) < 0 ||
        call_decode(call, lifecycle_request_target(&request), err) < 0)
        return error_pass(err);

    /* Control may have brought the sandbox back here since it decided that this copy must go. */
    auto_sandbox struct sandbox *sandbox = sandbox_acquire(node, &request.sandbox);
    if (sandbox_check_revision(sandbox, request.if_revision, err) < 0)
        return error_pass(err);
    return orphans_discard(sandbox, err);
}

static int take_inventory(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    struct arena *arena = &call->arena;
    struct uuid_list ids = folder_ids(node, SANDBOXES_FOLDER, arena);
    struct node_inventory inventory = {0};

    FOR_EACH (id, ids) {
        auto_fd int dir = folder_open(node->sandboxes_dir, id->text, err);

        LIST_ADD(arena, &inventory.sandboxes, {*id, stored_copy_key(dir, false, arena)});
    }
    inventory.snapshots = folder_ids(node, SNAPSHOTS_FOLDER, arena);
    inventory.volumes = folder_ids(node, VOLUMES_FOLDER, arena);
    inventory.orphans = orphans_list(node, arena);
    call_set_result(call, node_inventory_message(&inventory));
    return 0;
}

static int describe_folder(int dir, const struct sandbox_report *report, struct call *call,
                           struct error *err)
{
    struct sandbox_document record = {0};
    struct snapshot_manifest manifest = {0};

    if (sandbox_read_record(dir, &call->arena, &record, err) < 0)
        return error_pass(err);

    struct orphan_description description = {record.project, &record.machine, record.identity.env,
                                             record.secrets, report};
    /* Damaged memory is no failure, since the sandbox can still be woken cold. */
    if (snapshot_check(dir, SANDBOX_SAVED, &call->arena, &manifest, err) >= 0)
        description.host_class = vmm_build_host_class(&manifest.machine.vmm, &call->arena);
    call_set_result(call, orphan_description_message(&description));
    return 0;
}

static int describe_sandbox(const struct node *node, const struct uuid *id, struct call *call,
                            struct error *err)
{
    auto_sandbox struct sandbox *sandbox = NULL;

    if (sandbox_acquire_existing(node, id, &sandbox, err) < 0)
        return error_pass(err);
    return describe_folder(sandbox->dir, &sandbox->report, call, err);
}

/* The download also shows that the state is whole, before a sandbox is made to depend on it. */
static int describe_bundle(const struct node *node, const struct bucket_session *session,
                           const char *key, struct call *call, struct error *err)
{
    auto_work_folder struct work_folder scratch = {0};

    if (orphans_upload(node, session, key, err) < 0 || work_folder_make(node, &scratch, err) < 0 ||
        remote_download_sandbox(node, session, key, scratch.dir, err) < 0)
        return error_pass(err);

    auto_fd int dir = folder_open(scratch.dir, DOWNLOAD_NAME, err);
    if (dir < 0)
        return dir;

    struct sandbox_report report = {.state = file_exists(dir, SANDBOX_SAVED) ? SANDBOX_SUSPENDED
                                                                             : SANDBOX_STOPPED};
    return describe_folder(dir, &report, call, err);
}

static int describe_snapshot(const struct node *node, const struct bucket_session *session,
                             const struct uuid *id, struct call *call, struct error *err)
{
    auto_free char *path = snapshot_path_of(id);
    struct snapshot_manifest manifest = {0};

    if (remote_fetch_snapshot(node, session, path, err) < 0 ||
        snapshot_check(node->dir, path, &call->arena, &manifest, err) < 0)
        return error_pass(err);

    struct orphan_description description = {.machine = &manifest.machine,
                                             .size_bytes = snapshot_size(node->dir, path)};
    call_set_result(call, orphan_description_message(&description));
    return 0;
}

static int describe_volume(const struct node *node, const struct uuid *id, struct call *call,
                           struct error *err)
{
    auto_free char *disk = text_format(VOLUMES_FOLDER "/%s/disk", id->text);
    struct stat status;

    if (fstatat(node->dir, disk, &status, 0) < 0)
        return error_set(err, errno, "find %s", disk);

    struct orphan_description description = {.size_bytes = status.st_size};
    call_set_result(call, orphan_description_message(&description));
    return 0;
}

static int check_key(const char *key, struct error *err)
{
    if (!key || !bundle_is_key(key) ||
        !(text_starts_with(key, SANDBOXES_FOLDER "/") ||
          text_starts_with(key, SNAPSHOTS_FOLDER "/")) ||
        strlen(strchr(key, '/')) != (size_t)2 * (1 + UUID_LENGTH))
        return error_say(err, EINVAL,
                         "the call needs the key of a sandbox's or a snapshot's parcel");
    return 0;
}

static int describe(void *node, struct call *call, struct error *err)
{
    struct orphan_ref request = {0};
    struct bucket_session session;

    if (remote_session_of(node, call, &session, err) < 0 ||
        call_decode(call, orphan_ref_target(&request), err) < 0)
        return error_pass(err);
    if (*request.sandbox.text)
        return describe_sandbox(node, &request.sandbox, call, err);
    if (*request.snapshot.text)
        return describe_snapshot(node, &session, &request.snapshot, call, err);
    if (*request.volume.text)
        return describe_volume(node, &request.volume, call, err);
    if (check_key(request.key, err) < 0)
        return error_pass(err);
    return describe_bundle(node, &session, request.key, call, err);
}

static int delete_bundle(void *node, struct call *call, struct error *err)
{
    struct orphan_ref request = {0};
    struct bucket_session session;

    if (remote_session_of(node, call, &session, err) < 0 ||
        call_decode(call, orphan_ref_target(&request), err) < 0 || check_key(request.key, err) < 0)
        return error_pass(err);
    return orphans_delete(node, &session, request.key, err);
}

const struct call_handler orphan_calls[] = {
    {CALL_SANDBOX_DISCARD, discard_sandbox},
    {CALL_NODE_INVENTORY, take_inventory},
    {CALL_ORPHAN_DESCRIBE, describe},
    {CALL_ORPHAN_DELETE, delete_bundle},
    {0},
};
