#include "server/api/e2b/volume_content.h"

#include "lib/base/key_lock.h"
#include "lib/dockerfile/ignore.h"
#include "protocol/e2b/loose_body.h"
#include "protocol/e2b/volumes.h"
#include "protocol/images/names.h"
#include "server/api/e2b/lifecycle.h"
#include "server/api/file_transfer.h"
#include "server/api/query.h"
#include "server/control/resources/sandboxes.h"
#include "server/control/resources/volumes.h"

#define OWN_MOUNT "/volume"
/* If the server dies during the request, this limit ends the sandbox that was made for it. */
#define OWN_TIME_LIMIT_MS (3600 * 1000)
#define DEPTH_LIMIT 512

/* The reply is kept here until the sandbox that was made for the request is gone. */
struct visit {
    struct api_request *request;
    /* The root of each call is the volume's mount point, so that no link leads out of it. */
    struct file_arguments arguments;
    int status;
    struct e2b_volume_entry entry;
    struct e2b_volume_entries entries; /* the reply to VOLUME_LIST */
};

static struct e2b_volume_entry view_entry(const struct file_entry *entry)
{
    return (struct e2b_volume_entry){
        .name = entry->name,
        .type = entry->type == FILE_TYPE_OTHER ? "unknown" : file_type_names[entry->type],
        .path = entry->path,
        .size = entry->size,
        .mode = entry->mode,
        .uid = entry->uid,
        .gid = entry->gid,
        .accessed_at_ms = entry->modified_at_ms,
        .modified_at_ms = entry->modified_at_ms,
        .changed_at_ms = entry->modified_at_ms,
        .target = entry->target};
}

static int describe(struct visit *visit, struct error *err)
{
    struct api_request *request = visit->request;
    struct file_entry_reply found = {0};

    if (file_call(request, rpc_file_stat(&visit->arguments, &request->arena, &found), err) < 0)
        return error_pass(err);
    visit->entry = view_entry(&found.entry);
    return 0;
}

/* Makes a change of nothing. An agent that does not know that call would also ignore the root. */
static int require_confinement(const struct visit *visit, struct error *err)
{
    struct file_arguments nothing = visit->arguments;

    nothing.batched = true;
    if (file_call(visit->request, rpc_file_change(&nothing, NULL, NULL), err) >= 0)
        return 0;
    return err->code == ENOSYS
               ? error_refuse(
                     err, ENOSYS, REASON_AGENT_TOO_OLD,
                     "an older berth runs the sandbox that has this volume; stop and start it")
               : error_pass(err);
}

/* The query outranks the body. A value that is malformed or negative counts as not given. */
static struct optional_integer setting_of(const struct api_request *request, const char *name,
                                          int64_t in_body)
{
    const char *text = http_query(&request->http->target, name);
    int64_t value = in_body;
    bool is_sound = !text || text_to_integer(text, 0, UINT32_MAX, &value);

    return (struct optional_integer){is_sound && value >= 0, value};
}

static int apply_settings(struct visit *visit, struct error *err)
{
    struct api_request *request = visit->request;
    struct file_arguments change = visit->arguments;
    struct e2b_file_settings body = {0};

    loose_body_read(request->body, &request->arena, e2b_file_settings_target(&body));
    change.uid = setting_of(request, "uid", body.uid);
    change.gid = setting_of(request, "gid", body.gid);
    change.mode = setting_of(request, "mode", body.mode);
    if ((change.uid.is_set || change.gid.is_set || change.mode.is_set) &&
        file_call(request, rpc_file_change(&change, NULL, NULL), err) < 0)
        return error_pass(err);
    return describe(visit, err);
}

static int list(struct visit *visit, struct error *err)
{
    struct api_request *request = visit->request;
    int64_t depth = integer_or(setting_of(request, "depth", -1), 0);
    struct file_arguments arguments = visit->arguments;
    struct file_listing found = {0};

    arguments.depth = some_integer(depth > 0 ? (int64_t)min_size(depth, DEPTH_LIMIT) : 1);
    if (file_call(request, rpc_file_list(&arguments, &request->arena, &found), err) < 0)
        return error_pass(err);
    if (found.truncated)
        return bad_value(err, "depth", "gives more entries than one reply holds");
    FOR_EACH (entry, found.entries) {
        if (!text_equal(entry->path, "/lost+found"))
            LIST_ADD(&request->arena, &visit->entries, view_entry(entry));
    }
    return 0;
}

static int make(struct visit *visit, bool is_folder, struct error *err)
{
    struct api_request *request = visit->request;
    struct file_arguments arguments = visit->arguments;
    bool forces = false;

    if (query_flag(&request->http->target, "force", &forces, err) < 0)
        return error_pass(err);
    if (!forces && describe(visit, err) >= 0)
        return error_refuse(err, EEXIST, REASON_NAME_TAKEN,
                            "it exists already; give force to go on");
    arguments.parents = forces;
    visit->status = 201;
    if ((is_folder ? file_call(request, rpc_file_mkdir(&arguments, NULL, NULL), err)
                   : file_upload(request, rpc_file_write(&arguments, NULL, NULL), NULL, err)) < 0)
        return error_pass(err);
    return apply_settings(visit, err);
}

static int perform(struct visit *visit, struct error *err)
{
    enum volume_action action = visit->request->route->variant;
    struct file_arguments arguments = visit->arguments;

    if (require_confinement(visit, err) < 0)
        return error_pass(err);
    if (action == VOLUME_READ)
        return file_download(visit->request, rpc_file_read(&arguments, NULL, NULL),
                             "application/octet-stream", err);
    if (action == VOLUME_LIST)
        return list(visit, err);
    if (action == VOLUME_WRITE || action == VOLUME_MKDIR)
        return make(visit, action == VOLUME_MKDIR, err);
    if (describe(visit, err) < 0)
        return error_pass(err);
    if (action != VOLUME_REMOVE)
        return action == VOLUME_CHANGE ? apply_settings(visit, err) : 0;
    visit->status = 204;
    arguments.recursive = true;
    return file_call(visit->request, rpc_file_remove(&arguments, NULL, NULL), err);
}

static int make_own_sandbox(struct api_request *request, struct error *err)
{
    struct volume_mount mount = {.volume = request->object, .mount = OWN_MOUNT};
    struct sandbox_request wanted = {
        .template = DEFAULT_TEMPLATE,
        .settings = {.idle = idle_policy_of_time_limit(OWN_TIME_LIMIT_MS, OPERATION_DELETE, false),
                     .volumes = {&mount, 1}}};
    struct operation_record operation = {0};

    if (control_create(request->control, &request->caller, &wanted, NULL, E2B_WAIT_MS, &operation,
                       err) < 0)
        return error_pass(err);
    request->sandbox = operation.sandbox;
    return e2b_require_success(&operation, err);
}

int e2b_volume_content(struct api_request *request, struct error *err)
{
    /* Requests on one volume take turns, so that none uses a sandbox which another is deleting. */
    static struct key_locks turns = KEY_LOCKS_INITIALIZER;
    enum volume_action action = request->route->variant;
    const char *given = http_query(&request->http->target, "path");
    auto_free char *clean = path_simplified(given ? given : "");
    auto_volume_record struct volume_record volume = {0};
    struct error ignored;

    if (action == VOLUME_REMOVE && !clean[strspn(clean, "/.")])
        return bad_value(err, "path", "must name something in the volume, not all of it");
    auto_key_lock struct key_lock turn = key_lock_take(&turns, request->object.text);
    if (control_get_volume(request->control, &request->caller, request->object.text, &volume, err) <
        0)
        return error_pass(err);

    const struct volume_holder *holder = volume.holders.count ? volume.holders.items : NULL;
    struct visit visit = {request,
                          {.path = arena_format(&request->arena, "/%s", clean),
                           .user = "root",
                           .root = holder ? holder->mount : OWN_MOUNT},
                          .status = 200};
    if (holder)
        request->sandbox = holder->sandbox;

    int result = holder ? 0 : make_own_sandbox(request, err);
    result = result < 0 ? result : perform(&visit, err);
    if (!holder && *request->sandbox.text)
        (void)e2b_act(request, request->sandbox.text, OPERATION_DELETE, false, &ignored);
    if (result < 0 || request->http->reply_stage != REPLY_NONE)
        return result;
    if (visit.status == 204)
        return e2b_no_content(request);
    return reply_message(request, visit.status,
                         action == VOLUME_LIST ? e2b_volume_entries_message(&visit.entries)
                                               : e2b_volume_entry_message(&visit.entry));
}
