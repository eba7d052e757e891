#include "node/remote/remote_sandboxes.h"

#include <stdatomic.h>
#include <stdio.h>

#include "lib/snapshot/snapshot.h"
#include "node/folders.h"
#include "node/handlers.h"
#include "node/remote/asset_sync.h"
#include "node/remote/mirror.h"
#include "node/remote/orphans.h"
#include "node/remote/remote_catalog.h"
#include "node/remote/remote_snapshots.h"
#include "node/remote/session.h"
#include "node/remote/stored_copy.h"
#include "node/sandbox/settle.h"
#include "node/sandbox/snapshots.h"
#include "protocol/node/remote_calls.h"

struct transfer {
    struct uuid sandbox;
    bool is_upload;
    atomic_bool is_canceled;
    struct bucket_session of_call, session;
    LIST_ENTRY(transfer) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, transfer) transfers;

static bool is_canceled(void *context)
{
    struct transfer *transfer = context;

    return transfer->is_canceled ||
           bucket_session_check(&transfer->of_call, &(struct error){0}) < 0;
}

static int transfer_begin(const struct node *node, struct call *call, struct transfer *transfer,
                          struct error *err)
{
    struct sandbox_ref request = {0};

    if (remote_session_of(node, call, &transfer->of_call, err) < 0 ||
        call_decode(call, sandbox_ref_target(&request), err) < 0)
        return error_pass(err);
    transfer->sandbox = request.sandbox;
    transfer->session =
        (struct bucket_session){node->bucket, .is_canceled = is_canceled, .context = transfer};
    scoped_lock(&lock);
    LIST_INSERT_HEAD(&transfers, transfer, link);
    return 0;
}

static void transfer_end(struct transfer *transfer)
{
    scoped_lock(&lock);
    LIST_REMOVE(transfer, link);
}

void remote_cancel_transfers(const struct node *node, struct call *call)
{
    struct sandbox_ref request = {0};
    struct error ignored;

    if (!node->bucket || !call_has(call->id, CANCELS_UPLOAD) ||
        call_decode(call, sandbox_ref_target(&request), &ignored) < 0)
        return;

    scoped_lock(&lock);
    for (struct transfer *one = LIST_FIRST(&transfers); one; one = LIST_NEXT(one, link)) {
        if (text_equal(one->sandbox.text, request.sandbox.text) &&
            (one->is_upload || call->id == CALL_SANDBOX_DELETE))
            one->is_canceled = true;
    }
}

static bool is_stored_as(struct sandbox *sandbox, const char *key)
{
    return sandbox_exists(sandbox) && !sandbox_is_live(sandbox) &&
           file_exists(sandbox->dir, SANDBOX_RECORD) &&
           text_equal(stored_copy_key(sandbox->dir, true, &sandbox->arena), key);
}

/* What an upload needs to know of its sandbox, which it holds only while it finds this out. */
struct upload_plan {
    const char *project;
    struct text_list pins;
    struct sandbox_store_reply reply;
};

static int plan_upload(const struct node *node, const struct uuid *id, struct arena *arena,
                       struct upload_plan *ret, struct error *err)
{
    auto_sandbox struct sandbox *sandbox = NULL;
    struct snapshot_manifest manifest = {0};

    if (sandbox_acquire_existing(node, id, &sandbox, err) < 0)
        return error_pass(err);
    if (sandbox->record->machine.volumes.count)
        return error_refuse(err, EBUSY, REASON_PINNED,
                            "a sandbox with volumes stays on the node that has them");
    if (sandbox_is_live(sandbox))
        return error_refuse(err, EBUSY, REASON_WRONG_STATE,
                            "cannot store a sandbox that is %s; suspend or stop it first",
                            sandbox_state_name(sandbox->state));

    const struct machine *saved =
        file_exists(sandbox->dir, SANDBOX_SAVED) ? &manifest.machine : NULL;
    if (saved && snapshot_check(sandbox->dir, SANDBOX_SAVED, arena, &manifest, err) < 0)
        return error_pass(err);
    *ret = (struct upload_plan){
        arena_text(arena, sandbox->record->project),
        asset_sync_pins_of(node, &sandbox->record->machine, saved, arena),
        {.previous = stored_copy_key(sandbox->dir, false, arena),
         .revision = sandbox->report.revision,
         .host_class = saved ? vmm_build_host_class(&saved->vmm, arena) : NULL}};
    return 0;
}

/* The upload reads the folder without holding the sandbox, so only this check shows that it read
 * one state. If stored_as is not NULL, that key is noted under the same hold. */
static int check_unchanged(const struct node *node, struct transfer *transfer, int64_t revision,
                           const char *stored_as, struct error *err)
{
    if (!transfer->is_canceled || stored_as) {
        auto_sandbox struct sandbox *sandbox = sandbox_acquire(node, &transfer->sandbox);

        if (sandbox->report.revision == revision && !transfer->is_canceled) {
            if (stored_as)
                stored_copy_note(sandbox->dir, stored_as);
            return 0;
        }
    }
    return error_refuse(err, ECANCELED, REASON_CANCELED,
                        "the upload was canceled by another call on the sandbox");
}

static int upload(const struct node *node, struct transfer *transfer,
                  const struct upload_plan *plan, const char *key, struct bundle_head *ret,
                  struct error *err)
{
    struct archive_source source = {node->sandboxes_dir, transfer->sandbox.text,
                                    stored_copy_leaves_out};
    const struct bucket_session *session = &transfer->session;
    auto_arena struct arena arena = {0};
    struct public_authority authority = {0};

    /* Asking for the authority puts it in the bucket, where the next node will need it. */
    bool failed = remote_authority(node, plan->project, &arena, &authority, err) < 0 ||
                  bundle_pin(session, key, plan->pins, err) < 0 ||
                  asset_sync_store(node, session, plan->pins, err) < 0 ||
                  bundle_upload(session, key, &source, plan->pins, ret, err) < 0;
    if (check_unchanged(node, transfer, plan->reply.revision, NULL, err) < 0 || failed)
        return error_pass(err);
    return bundle_commit(session, key, ret, err);
}

static int store(const struct node *node, struct transfer *transfer, struct call *call,
                 struct error *err)
{
    auto_free char *name = text_format(SANDBOXES_FOLDER "/%s", transfer->sandbox.text);
    auto_free char *key = bundle_new_key(name);
    struct upload_plan plan = {0};
    struct bundle_head head = {0};

    if (plan_upload(node, &transfer->sandbox, &call->arena, &plan, err) < 0)
        return error_pass(err);
    if (upload(node, transfer, &plan, key, &head, err) < 0 ||
        check_unchanged(node, transfer, plan.reply.revision, key, err) < 0) {
        /* Nobody has been told the key, so even a whole copy can go. */
        (void)bundle_delete(&(struct bucket_session){node->bucket, .is_hurried = true}, key,
                            &(struct error){0});
        return error_pass(err);
    }
    plan.reply.key = key;
    plan.reply.bytes = head.bytes;
    call_set_result(call, sandbox_store_reply_message(&plan.reply));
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

int remote_download_sandbox(const struct node *node, const struct bucket_session *session,
                            const char *key, int scratch, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct bundle_head head = {0};
    struct sandbox_document record = {0};

    if (bundle_read_head(session, key, &arena, &head, err) < 0)
        return err->code == ENOENT
                   ? error_refuse(err, ENOENT, REASON_STATE_NOT_FOUND, "the bucket has no %s", key)
                   : error_pass(err);
    /* The refresh brings the authority that the sandbox's guest trusts. */
    if (mirror_refresh(node, 0, false, err) < 0 ||
        bundle_download(session, key, &head, scratch, DOWNLOAD_NAME, err) < 0 ||
        document_read(scratch, DOWNLOAD_NAME "/" SANDBOX_RECORD, &arena,
                      sandbox_document_target(&record), err) < 0 ||
        asset_sync_fetch(node, session, head.pins, err) < 0)
        return error_pass(err);
    return file_exists(scratch, DOWNLOAD_NAME "/" SANDBOX_SAVED)
               ? snapshot_restamp(scratch, DOWNLOAD_NAME "/" SANDBOX_SAVED, err)
               : 0;
}

static int make_from_snapshot(const struct node *node, const struct bucket_session *session,
                              const struct create_request *request, const char *path, int scratch,
                              struct error *err)
{
    auto_fd int dir = folder_make(scratch, DOWNLOAD_NAME, 0700, err);
    auto_arena struct arena arena = {0};
    struct snapshot_manifest manifest = {0};

    if (dir < 0 || remote_fetch_snapshot(node, session, path, err) < 0 ||
        snapshot_install_as_saved(node, dir, path, err) < 0 ||
        snapshot_check(dir, SANDBOX_SAVED, &arena, &manifest, err) < 0)
        return error_pass(err);

    struct sandbox_document record = sandbox_new_record(request, &manifest.machine);
    return document_write(dir, SANDBOX_RECORD, sandbox_document_message(&record),
                          SURVIVES_POWER_CUT, err);
}

/* At any instant the sandbox has its old folder, its new one or none, and never a mixture. */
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

/* Gives the bundle's key, or the snapshot's path. */
static int source_of(const struct create_request *request, char **ret, struct error *err)
{
    auto_free char *own = text_format(SANDBOXES_FOLDER "/%s/", request->lifecycle.sandbox.text);
    const char *key = request->key;

    if (!key && *request->lifecycle.snapshot.text)
        *ret = snapshot_path_of(&request->lifecycle.snapshot);
    else if (key && bundle_is_key(key) && text_starts_with(key, own))
        *ret = text_copy(key);
    else
        return error_say(err, EINVAL,
                         "the call needs a snapshot, or a key that a store of this sandbox gave");
    return 0;
}

static int fetch(const struct node *node, struct transfer *transfer, struct call *call,
                 struct work_folder *scratch, struct error *err)
{
    struct create_request request = {0};
    auto_free char *source = NULL;

    if (call_decode(call, create_request_target(&request), err) < 0 ||
        source_of(&request, &source, err) < 0)
        return error_pass(err);

    auto_sandbox struct sandbox *sandbox = sandbox_acquire(node, &transfer->sandbox);
    if (!is_stored_as(sandbox, source)) {
        if (work_folder_make(node, scratch, err) < 0 ||
            (bundle_is_key(source)
                 ? remote_download_sandbox(node, &transfer->session, source, scratch->dir, err)
                 : make_from_snapshot(node, &transfer->session, &request, source, scratch->dir,
                                      err)) < 0 ||
            bucket_session_check(&transfer->session, err) < 0 ||
            replace(sandbox, scratch->dir, err) < 0)
            return error_pass(err);
        stored_copy_note(sandbox->dir, source);
    }
    call_set_result(call, sandbox_report_message(&sandbox->report));
    return 0;
}

static int fetch_sandbox(void *node, struct call *call, struct error *err)
{
    struct transfer transfer = {0};
    auto_work_folder struct work_folder scratch = {0};

    if (transfer_begin(node, call, &transfer, err) < 0)
        return error_pass(err);
    int result = fetch(node, &transfer, call, &scratch, err);
    transfer_end(&transfer);
    return result;
}

const struct call_handler remote_sandbox_calls[] = {
    {CALL_SANDBOX_STORE, store_sandbox},
    {CALL_SANDBOX_FETCH, fetch_sandbox},
    {0},
};
