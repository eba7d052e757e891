/* A volume's files. Only a guest reads a filesystem, so the work is done in the sandbox that has
 * the volume, or else in one that is made for the request. */
#include <search.h>

#include "lib/base/thread.h"
#include "lib/dockerfile/ignore.h"
#include "lib/image/catalog.h"
#include "protocol/reasons.h"
#include "server/api/e2b/shared.h"
#include "server/api/file_transfer.h"
#include "server/api/native/views.h"
#include "server/api/query.h"
#include "server/control/resources/idle.h"
#include "server/control/resources/volumes.h"

#define OWN_MOUNT "/volume"
/* Should the server die in mid-request, this ends the sandbox. */
#define OWN_LEASE_MS (3600 * 1000)

struct visit {
    struct api_request *request;
    const char *mount; /* the root of every path, so that no link leads out of the volume */
    char *path;
    json_t *reply;
    int status;
};

static json_t *view_entry(const json_t *entry)
{
    const char *path = json_get_text(entry, "path", ""), *type = json_get_text(entry, "type", "");
    auto_json json_t *time = view_time(json_get_integer(entry, "modified_at_ms", 0));

    return json_pack("{sO ss ss sO sO sO sO sO sO sO sO*}", "name", json_object_get(entry, "name"),
                     "type", text_equal(type, "other") ? "unknown" : type, "path", path, "size",
                     json_object_get(entry, "size"), "mode", json_object_get(entry, "mode"), "uid",
                     json_object_get(entry, "uid"), "gid", json_object_get(entry, "gid"), "atime",
                     time, "mtime", time, "ctime", time, "target",
                     json_object_get(entry, "target"));
}

/* Takes the arguments, and adds the path. */
static json_t *arguments_of(const struct visit *visit, json_t *more)
{
    json_object_update_new(more, json_pack("{so ss ss}", "path",
                                           json_from_bytes(bytes_of_text(visit->path)), "user",
                                           "root", "root", visit->mount));
    return more;
}

static int call_guest(const struct visit *visit, const char *call, json_t *more, json_t **ret,
                      struct error *err)
{
    auto_json json_t *arguments = arguments_of(visit, more);
    auto_fd int fd = file_call_open(visit->request, call, arguments, ret, err);

    return fd < 0 ? fd : 0;
}

static int describe(struct visit *visit, struct error *err)
{
    auto_json json_t *found = NULL;

    if (call_guest(visit, "file.stat", json_object(), &found, err) < 0)
        return error_pass(err);
    json_decref(visit->reply);
    visit->reply = view_entry(json_object_get(found, "entry"));
    return 0;
}

/* An agent that does not know this call would also ignore the root. */
static int require_confinement(const struct visit *visit, struct error *err)
{
    if (call_guest(visit, "file.change", json_pack("{sb}", "batched", true), NULL, err) >= 0)
        return 0;
    return err->code == ENOSYS
               ? error_refuse(
                     err, ENOSYS, REASON_AGENT_TOO_OLD,
                     "an older berth runs the sandbox that has this volume; stop and start it")
               : error_pass(err);
}

/* From the body, or else the query; -1 if neither has it. */
static int64_t setting_of(const struct api_request *request, const char *name)
{
    const char *text = http_query(&request->http->target, name);
    int64_t value = json_get_integer(request->body, name, -1);

    return text && !text_to_integer(text, 0, UINT32_MAX, &value) ? -1 : value;
}

static int apply_settings(struct visit *visit, struct error *err)
{
    static const char *const names[] = {"uid", "gid", "mode"};
    auto_json json_t *settings = json_object();

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        int64_t value = setting_of(visit->request, names[i]);

        if (value >= 0)
            json_object_set_new(settings, names[i], json_integer(value));
    }
    if (json_object_size(settings) &&
        call_guest(visit, "file.change", json_incref(settings), NULL, err) < 0)
        return error_pass(err);
    return describe(visit, err);
}

static int list(struct visit *visit, struct error *err)
{
    int64_t depth = setting_of(visit->request, "depth");
    auto_json json_t *found = NULL;

    if (call_guest(visit, "file.list",
                   json_pack("{sI}", "depth", (json_int_t)(depth > 0 ? min_size(depth, 512) : 1)),
                   &found, err) < 0)
        return error_pass(err);
    if (json_get_flag(found, "truncated", false))
        return bad_value(err, "depth", "gives more entries than one reply holds");

    const json_t *entries = json_object_get(found, "entries");
    visit->reply = json_array();
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *view = view_entry(json_array_get(entries, i));

        if (text_equal(json_get_text(view, "path", NULL), "/lost+found"))
            json_decref(view);
        else
            json_array_append_new(visit->reply, view);
    }
    return 0;
}

static int make(struct visit *visit, bool is_folder, struct error *err)
{
    bool forces = false;

    if (query_flag(&visit->request->http->target, "force", &forces, err) < 0)
        return error_pass(err);
    if (!forces && describe(visit, err) >= 0)
        return error_refuse(err, EEXIST, REASON_NAME_TAKEN,
                            "it exists already; give force to go on");

    auto_json json_t *arguments = arguments_of(visit, json_pack("{sb}", "parents", forces));
    visit->status = 201;
    if ((is_folder ? call_guest(visit, "file.mkdir", json_incref(arguments), NULL, err)
                   : file_upload(visit->request, "file.write", arguments, NULL, err)) < 0)
        return error_pass(err);
    return apply_settings(visit, err);
}

static int perform(struct visit *visit, struct error *err)
{
    enum volume_action action = visit->request->route->variant;
    auto_json json_t *arguments = arguments_of(visit, json_object());

    if (require_confinement(visit, err) < 0)
        return error_pass(err);
    if (action == VOLUME_READ)
        return file_download(visit->request, "file.read", arguments, "application/octet-stream",
                             err);
    if (action == VOLUME_LIST)
        return list(visit, err);
    if (action == VOLUME_WRITE || action == VOLUME_MKDIR)
        return make(visit, action == VOLUME_MKDIR, err);
    if (describe(visit, err) < 0)
        return error_pass(err);
    if (action != VOLUME_REMOVE)
        return action == VOLUME_CHANGE ? apply_settings(visit, err) : 0;
    visit->status = 204;
    return call_guest(visit, "file.remove", json_pack("{sb}", "recursive", true), NULL, err);
}

static int make_own_sandbox(struct api_request *request, struct error *err)
{
    auto_json json_t *mounts = json_pack("[{ss ss sb}]", "volume", request->object.text, "mount",
                                         OWN_MOUNT, "read_only", false);
    auto_json json_t *idle = idle_from_lease(OWN_LEASE_MS, OPERATION_DELETE, false);
    struct operation_record operation = {0};

    if (control_create(request->control, &request->caller,
                       &(struct sandbox_request){DEFAULT_TEMPLATE, .idle = idle, .volumes = mounts},
                       NULL, E2B_WAIT_MS, &operation, err) < 0)
        return error_pass(err);
    request->sandbox = operation.sandbox;
    return e2b_require_success(&operation, err);
}

/* One request at a time for each volume, so that none finds another's sandbox going. */
static pthread_mutex_t turns_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_ended = PTHREAD_COND_INITIALIZER;
static void *busy_volumes; /* a tree of ids */

static int compare_ids(const void *one, const void *other)
{
    return strcmp(one, other);
}

static const char *await_turn(const char *volume)
{
    scoped_lock(&turns_lock);

    while (tfind(volume, &busy_volumes, compare_ids))
        pthread_cond_wait(&turn_ended, &turns_lock);
    if (!tsearch(volume, &busy_volumes, compare_ids))
        abort();
    return volume;
}

static void end_turn(const char **volume)
{
    scoped_lock(&turns_lock);
    tdelete(*volume, &busy_volumes, compare_ids);
    pthread_cond_broadcast(&turn_ended);
}

#define auto_turn __attribute__((cleanup(end_turn), unused))

int e2b_volume_content(struct api_request *request, struct error *err)
{
    const char *given = http_query(&request->http->target, "path");
    auto_free char *clean = path_simplified(given ? given : "");
    auto_volume_record struct volume_record volume = {0};
    struct error ignored;

    if (request->route->variant == VOLUME_REMOVE && !clean[strspn(clean, "/.")])
        return bad_value(err, "path", "must name something in the volume, not all of it");
    auto_turn const char *turn = await_turn(request->object.text);
    if (control_get_volume(request->control, &request->caller, request->object.text, &volume, err) <
        0)
        return error_pass(err);

    const json_t *holder = json_array_get(volume.holders, 0);
    const char *mount = json_get_text(holder, "mount", OWN_MOUNT);
    auto_free char *path = text_format("/%s", clean);
    struct visit visit = {request, mount, path, .status = 200};
    int result = uuid_parse(json_get_text(holder, "sandbox", NULL), &request->sandbox)
                     ? 0
                     : make_own_sandbox(request, err);

    result = result < 0 ? result : perform(&visit, err);
    if (!holder && *request->sandbox.text)
        (void)e2b_act(request, request->sandbox.text, OPERATION_DELETE, false, &ignored);

    auto_json json_t *reply = visit.reply;
    if (result < 0 || request->http->reply_stage != REPLY_NONE)
        return result;
    return visit.status == 204 ? e2b_no_content(request)
                               : reply_json(request, visit.status, take_pointer(reply));
}
