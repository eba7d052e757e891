/* sandbox.store and sandbox.fetch. */
#include <stdatomic.h>
#include <stdio.h>

#include "lib/snapshot/snapshot.h"
#include "lib/vmm/vmm.h"
#include "node/calls.h"
#include "node/pool/spare_vm.h"
#include "node/remote/asset_sync.h"
#include "node/remote/mirror.h"
#include "node/remote/orphans.h"
#include "node/remote/remote.h"
#include "node/remote/stored_copy.h"
#include "node/sandbox/settle.h"
#include "protocol/reasons.h"

struct transfer {
    struct uuid sandbox;
    bool is_upload;
    atomic_bool is_canceled;
    struct visit of_call, visit;
    LIST_ENTRY(transfer) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, transfer) transfers;

static bool is_canceled(void *context)
{
    struct transfer *transfer = context;

    return transfer->is_canceled || visit_check(&transfer->of_call, &(struct error){0}) < 0;
}

static int transfer_begin(const struct node *node, struct call *call, struct transfer *transfer,
                          struct error *err)
{
    if (remote_visit(node, call, &transfer->of_call, err) < 0 ||
        request_id(call->request, "sandbox", &transfer->sandbox, err) < 0)
        return error_pass(err);
    transfer->visit = (struct visit){node->bucket, .is_canceled = is_canceled, .context = transfer};
    scoped_lock(&lock);
    LIST_INSERT_HEAD(&transfers, transfer, link);
    return 0;
}

static void transfer_end(struct transfer *transfer)
{
    scoped_lock(&lock);
    LIST_REMOVE(transfer, link);
}

void remote_notice_call(const struct node *node, const json_t *request)
{
    static const char *const changes[] = {"sandbox.delete", "sandbox.wake",     "sandbox.start",
                                          "sandbox.stop",   "sandbox.rollback", "sandbox.create",
                                          "sandbox.fetch",  "sandbox.discard"};
    const char *name = node->bucket ? json_get_text(request, "call", NULL) : NULL;
    struct transfer *transfer;
    struct uuid id;
    size_t i = 0;

    while (name && i < COUNT_OF(changes) && !text_equal(name, changes[i]))
        i++;
    if (!name || i == COUNT_OF(changes) ||
        !uuid_parse(json_get_text(request, "sandbox", NULL), &id))
        return;
    scoped_lock(&lock);
    LIST_FOREACH(transfer, &transfers, link)
    {
        if (text_equal(transfer->sandbox.text, id.text) &&
            (transfer->is_upload || text_equal(name, "sandbox.delete")))
            transfer->is_canceled = true;
    }
}

static bool is_stored_as(const struct sandbox *sandbox, const char *key)
{
    auto_free char *noted = stored_copy_key(sandbox->dir, true);

    return sandbox->state != STATE_ABSENT && !sandbox_is_live(sandbox) &&
           file_exists(sandbox->dir, SANDBOX_RECORD) && text_equal(noted, key);
}

static int64_t revision_of(struct sandbox *sandbox)
{
    auto_json json_t *status = sandbox_status(sandbox);

    return json_get_integer(status, "revision", 0);
}

/* Gives {revision, project, previous, pins, host_class?}. */
static int size_up(const struct node *node, const json_t *request, json_t **ret, struct error *err)
{
    auto_sandbox struct sandbox *sandbox = NULL;
    auto_json json_t *manifest = NULL;

    if (sandbox_acquire_existing(node, request, &sandbox, err) < 0)
        return error_pass(err);
    if (json_array_size(json_object_get(sandbox_machine(sandbox), "volumes")))
        return error_refuse(err, EBUSY, REASON_PINNED,
                            "a sandbox with volumes stays on the node that has them");
    if (sandbox_is_live(sandbox))
        return error_refuse(err, EBUSY, REASON_WRONG_STATE,
                            "cannot store a sandbox that is %s; suspend or stop it first",
                            state_word(sandbox->state));
    if (file_exists(sandbox->dir, SANDBOX_SAVED) &&
        snapshot_check(sandbox->dir, SANDBOX_SAVED, &manifest, err) < 0)
        return error_pass(err);

    json_t *saved = json_object_get(manifest, "machine");
    auto_json json_t *machines =
        json_pack("{sO* sO*}", "record", sandbox_machine(sandbox), "saved", saved);
    auto_free char *previous = stored_copy_key(sandbox->dir, false);
    *ret = json_pack("{sI ss ss so so*}", "revision", (json_int_t)revision_of(sandbox), "previous",
                     previous, "project", json_get_text(sandbox->record, "project", ""), "pins",
                     asset_sync_pins_of(node, machines), "host_class",
                     saved ? vmm_host_class(json_object_get(saved, "engine")) : NULL);
    return 0;
}

/* The upload reads the folder without holding the sandbox, so only this vouches for what it read.
 */
static int check_unchanged(const struct node *node, struct transfer *transfer, const json_t *plan,
                           const char *stored_as, struct error *err)
{
    if (!transfer->is_canceled || stored_as) {
        auto_sandbox struct sandbox *sandbox = sandbox_acquire(node, &transfer->sandbox);

        if (revision_of(sandbox) == json_get_integer(plan, "revision", -1) &&
            !transfer->is_canceled) {
            if (stored_as)
                stored_copy_note(sandbox->dir, stored_as);
            return 0;
        }
    }
    return error_refuse(err, ECANCELED, REASON_CANCELED,
                        "the upload was canceled by another call on the sandbox");
}

static int upload(const struct node *node, struct transfer *transfer, const json_t *plan,
                  const char *key, json_t **ret_head, struct error *err)
{
    struct archive_source source = {node->sandboxes_dir, transfer->sandbox.text,
                                    stored_copy_leaves_out};
    const struct visit *visit = &transfer->visit;
    const json_t *pins = json_object_get(plan, "pins");
    auto_json json_t *authority = NULL;

    bool failed = remote_authority(node, json_get_text(plan, "project", ""), &authority, err) < 0 ||
                  parcel_pin(visit, key, pins, err) < 0 ||
                  asset_sync_store(node, visit, pins, err) < 0 ||
                  parcel_upload(visit, key, &source, pins, ret_head, err) < 0;
    if (check_unchanged(node, transfer, plan, NULL, err) < 0 || failed)
        return error_pass(err);
    return parcel_commit(visit, key, *ret_head, err);
}

static int store(const struct node *node, struct transfer *transfer, struct call *call,
                 struct error *err)
{
    auto_free char *name = text_format(SANDBOXES_FOLDER "/%s", transfer->sandbox.text);
    auto_free char *key = parcel_new_key(name);
    auto_json json_t *plan = NULL, *head = NULL;

    if (size_up(node, call->request, &plan, err) < 0)
        return error_pass(err);
    if (upload(node, transfer, plan, key, &head, err) < 0 ||
        check_unchanged(node, transfer, plan, key, err) < 0) {
        /* Nobody has heard of the key, so even a whole copy can go. */
        (void)parcel_delete(&(struct visit){node->bucket, .is_hurried = true}, key,
                            &(struct error){0});
        return error_pass(err);
    }
    call->result = json_pack(
        "{ss sO sO sO sO*}", "key", key, "bytes", json_object_get(head, "bytes"), "previous",
        json_object_get(plan, "previous"), "revision", json_object_get(plan, "revision"),
        "host_class", json_object_get(plan, "host_class"));
    return 0;
}

static int store_sandbox(void *node, struct call *call, struct error *err)
{
    struct transfer transfer = {.is_upload = true};

    if (transfer_begin(node, call, &transfer, err) < 0)
        return error_pass(err);
    int result = store(node, &transfer, call, err);
    transfer_end(&transfer);
    return result;
}

int remote_download_sandbox(const struct node *node, const struct visit *visit, const char *key,
                            int scratch, struct error *err)
{
    auto_json json_t *head = NULL, *record = NULL;

    if (parcel_read_head(visit, key, &head, err) < 0)
        return err->code == ENOENT
                   ? error_refuse(err, ENOENT, REASON_STATE_NOT_FOUND, "the bucket has no %s", key)
                   : error_pass(err);
    /* The mirror gets the authority that its guest trusts. */
    if (mirror_refresh(node, 0, false, err) < 0 ||
        parcel_download(visit, key, head, scratch, DOWNLOAD_NAME, err) < 0 ||
        json_read_file(scratch, DOWNLOAD_NAME "/" SANDBOX_RECORD, RECORD_FORMAT, &record, err) <
            0 ||
        asset_sync_fetch(node, visit, json_object_get(head, "pins"), err) < 0)
        return error_pass(err);
    return file_exists(scratch, DOWNLOAD_NAME "/" SANDBOX_SAVED)
               ? snapshot_restamp(scratch, DOWNLOAD_NAME "/" SANDBOX_SAVED, err)
               : 0;
}

static int make_from_snapshot(const struct node *node, const struct visit *visit,
                              const json_t *request, const char *path, int scratch,
                              struct error *err)
{
    auto_fd int dir = folder_make(scratch, DOWNLOAD_NAME, 0700, err);
    struct sandbox stand_in = {.node = node, .dir = dir};
    auto_json json_t *manifest = NULL;

    if (dir < 0 || remote_fetch_snapshot(node, visit, path, err) < 0 ||
        snapshot_install_as_saved(&stand_in, path, err) < 0 ||
        snapshot_check(dir, SANDBOX_SAVED, &manifest, err) < 0)
        return error_pass(err);

    auto_json json_t *record = sandbox_new_record(request, json_object_get(manifest, "machine"));
    return json_write_file(dir, SANDBOX_RECORD, record, SURVIVES_POWER_CUT, err);
}

/* As a delete and then a create: at any instant the folder is the old one, the new one or none. */
static int replace(struct sandbox *sandbox, int scratch, struct error *err)
{
    int sandboxes = sandbox->node->sandboxes_dir;

    if (orphans_discard(sandbox, err) < 0)
        return error_pass(err);
    if (renameat(scratch, DOWNLOAD_NAME, sandboxes, sandbox->id.text) < 0)
        return error_set(err, errno, "create the sandbox's folder");
    sandbox->dir = folder_open(sandboxes, sandbox->id.text, err);
    if (sandbox->dir < 0)
        return error_pass(err);
    sandbox_settle(sandbox);
    return file_sync(sandboxes, ".", err);
}

/* Gives the parcel's key, or the snapshot's path. */
static int source_of(const json_t *request, const struct uuid *sandbox, char **ret,
                     struct error *err)
{
    auto_free char *own = text_format(SANDBOXES_FOLDER "/%s/", sandbox->text);
    const char *key = json_get_text(request, "key", NULL);
    struct uuid snapshot;

    if (!key && uuid_parse(json_get_text(request, "snapshot", NULL), &snapshot))
        *ret = text_format(SNAPSHOTS_FOLDER "/%s", snapshot.text);
    else if (key && parcel_is_key(key) && text_starts_with(key, own))
        *ret = text_copy(key);
    else
        return error_say(err, EINVAL,
                         "the call needs a snapshot, or a key that a store of this sandbox gave");
    return 0;
}

static int fetch(const struct node *node, struct transfer *transfer, struct call *call,
                 struct spare_vm *scratch, struct error *err)
{
    auto_free char *source = NULL;

    if (source_of(call->request, &transfer->sandbox, &source, err) < 0)
        return error_pass(err);

    auto_sandbox struct sandbox *sandbox = sandbox_acquire(node, &transfer->sandbox);
    if (!is_stored_as(sandbox, source)) {
        if (spare_vm_make(node, scratch, err) < 0 ||
            (parcel_is_key(source)
                 ? remote_download_sandbox(node, &transfer->visit, source, scratch->dir, err)
                 : make_from_snapshot(node, &transfer->visit, call->request, source, scratch->dir,
                                      err)) < 0 ||
            visit_check(&transfer->visit, err) < 0 || replace(sandbox, scratch->dir, err) < 0)
            return error_pass(err);
        stored_copy_note(sandbox->dir, source);
    }
    call->result = sandbox_status(sandbox);
    return 0;
}

static int fetch_sandbox(void *node, struct call *call, struct error *err)
{
    struct transfer transfer = {0};
    struct spare_vm scratch = NO_SPARE_VM;

    if (transfer_begin(node, call, &transfer, err) < 0)
        return error_pass(err);
    int result = fetch(node, &transfer, call, &scratch, err);
    transfer_end(&transfer);
    spare_vm_discard(node, &scratch);
    return result;
}

const struct call_handler remote_sandbox_calls[] = {
    {CALL_SANDBOX_STORE, store_sandbox},
    {CALL_SANDBOX_FETCH, fetch_sandbox},
    {0},
};
