/* Giving an orphan its place in the database. */
#include "server/control/resources/orphans.h"

#include "server/control/cluster/relocation.h"
#include "server/control/core/changes.h"
#include "server/control/operations/routing.h"
#include "server/control/operations/runner.h"
#include "server/control/records/mounts.h"
#include "server/control/records/quotas.h"
#include "server/control/records/sandbox_status.h"
#include "server/store/projects.h"
#include "server/store/settings.h"
#include "server/store/snapshots.h"
#include "server/store/volumes.h"

struct restoration {
    const struct caller *caller;
    struct orphan orphan;
    struct orphan_description description;
    struct uuid node;             /* that has described the orphan */
    struct sandbox_status before; /* of a sandbox that the database knew */
};

/* The network is closed, because the policy that the owner wrote, and would be shown, is lost. */
static int add_sandbox(struct store *store, const struct uuid *id, const char *project,
                       const struct orphan_description *description, struct error *err)
{
    const struct machine *machine = description->machine;

    if (!machine)
        return error_say(err, EPROTO, "the node did not describe its machine");

    auto_sandbox_record struct sandbox_record sandbox = {
        .id = *id,
        .template = machine->template.name ? machine->template.name : "",
        .template_digest = machine->template.digest ? machine->template.digest : "",
        .effective = machine->size,
        .created_at_ms = uuid_time_ms(id->text),
    };
    struct sandbox_settings *settings = &sandbox.settings;

    text_set(sandbox.project, sizeof(sandbox.project), project);
    settings->idle = idle_policy_of_timeout(&sandbox.arena, 0, false);
    FOR_EACH (volume, machine->volumes)
        LIST_ADD(&sandbox.arena, &settings->volumes,
                 {volume->volume, volume->mount ? volume->mount : "", volume->read_only});
    FOR_EACH (secret, description->secrets) {
        if (secret->attached && !secret->own)
            LIST_ADD(&sandbox.arena, &settings->secrets, secret->name);
    }
    if (require_project(store, project, err) < 0 ||
        store_add_sandbox(store, &sandbox, description->env, NO_RULES, err) < 0)
        return error_pass(err);
    return mounts_hold(store, &sandbox, err) < 0 ? error_wrap(err, "restore its volumes first") : 0;
}

static int refuse_restored(struct error *err)
{
    return error_refuse(err, EBUSY, REASON_WRONG_STATE,
                        "it has been restored or deleted meanwhile");
}

static int check_at_rest(struct store *store, const struct sandbox_status *status,
                         struct error *err)
{
    struct backlog backlog;

    if (status->observed == SANDBOX_DELETED)
        return refuse_restored(err);
    if (store_get_backlog(store, status->id.text, &backlog, err) < 0)
        return error_pass(err);
    if (status->holds_vm || backlog.count)
        return error_refuse(err, EBUSY, REASON_WRONG_STATE,
                            "sandbox %s is running or busy; suspend it first",
                            uuid_short(status->id.text));
    return 0;
}

/* The copy that the sandbox had is not noted as replaced, and so becomes an orphan in turn. */
static int point_at_bundle(struct store *store, const struct restoration *restoration,
                           struct sandbox_status *status, struct error *err)
{
    const char *host_class = restoration->description.host_class;
    struct bucket_copy copy = {.at_ms = restoration->orphan.created_at_ms};

    text_set(copy.key, sizeof(copy.key), restoration->orphan.keys.items[0]);
    text_set(copy.host_class, sizeof(copy.host_class), host_class ? host_class : "");
    status->node = (struct uuid){0};
    status->location = LOCATION_BUCKET;
    return store_put_copy(store, status->id.text, &copy, err);
}

/* The node's folder still has the sandbox's old rules, until this update has closed its network. */
static int point_at_node(struct store *store, const struct restoration *restoration,
                         struct sandbox_status *status, struct error *err)
{
    struct operation_arguments arguments = {.request.lifecycle.rules = NO_RULES};
    struct operation_record update;

    status->node = restoration->node;
    status->location = LOCATION_NODE;
    return operation_log_add(store, status, OPERATION_UPDATE, &arguments, &update, err);
}

static int write_sandbox(struct store *store, void *context, struct error *err)
{
    struct restoration *restoration = context;
    const struct orphan_description *description = &restoration->description;
    const struct uuid *id = &restoration->orphan.sandbox;
    bool is_state = restoration->orphan.kind == ORPHAN_STATE;
    int64_t now = clock_wall_ms();
    struct sandbox_status status;
    int found = store_get_sandbox_status(store, id->text, &restoration->before, err);

    if (found > 0 && !is_state)
        return refuse_restored(err);
    if (found < 0 ||
        (found ? check_at_rest(store, &restoration->before, err)
               : add_sandbox(store, id, description->project ? description->project : "",
                             description, err)) < 0 ||
        store_get_sandbox_status(store, id->text, &status, err) < 0 ||
        (is_state ? point_at_bundle : point_at_node)(store, restoration, &status, err) < 0)
        return error_pass(err);

    status.revision = -1;
    if (!description->status || !sandbox_status_observe(&status, description->status))
        return error_say(err, EPROTO, "the node gave no usable status");
    status.busy = false;
    status.desired = status.observed;
    sandbox_status_explain(&status, REASON_RECOVERED,
                           "the operator has restored it from an orphan");
    if (sandbox_status_save(store, &status, err) < 0)
        return error_pass(err);
    /* Its time as an orphan does not count as idle. */
    return store_put_activity(store, id->text, (int64_t[ACTIVITY_COUNT]){now, now, now}, now, err);
}

/* A snapshot does not name its project. It names the project's certificate authority, whose file is
 * called by the digest of the project's name. */
static int find_project(struct store *store, const struct machine *machine, char ret[PROJECT_SIZE],
                        struct error *err)
{
    auto_arena struct arena arena = {0};
    struct project_list projects = {0};
    char digest[DIGEST_SIZE];

    if (store_list_projects(store, &arena, &projects, err) < 0)
        return error_pass(err);
    LIST_ADD(&arena, &projects, {DEFAULT_PROJECT});
    FOR_EACH (project, projects) {
        digest_of(bytes_of_text(project->name), digest);
        if (machine && text_equal(digest, machine->authority.file.hex)) {
            text_set(ret, PROJECT_SIZE, project->name);
            return 0;
        }
    }
    return error_refuse(err, ENOENT, REASON_PROJECT_NOT_FOUND,
                        "the database lacks its project; make that with `berth project set`");
}

/* A snapshot has its template and size from its sandbox's row, so it gets a deleted sandbox. The
 * scheduler then copies the snapshot to the bucket, or finds that the bucket has it. */
static int write_snapshot(struct store *store, void *context, struct error *err)
{
    const struct restoration *restoration = context;
    const struct orphan_description *description = &restoration->description;
    const char *id = restoration->orphan.id.text;
    struct snapshot_record snapshot = {restoration->orphan.id, uuid_new(),
                                       .created_at_ms = uuid_time_ms(id)};
    struct sandbox_status parent;

    if (find_project(store, description->machine, snapshot.project, err) < 0 ||
        add_sandbox(store, &snapshot.sandbox, snapshot.project, description, err) < 0 ||
        store_add_snapshot(store, &snapshot, err) < 0 ||
        store_finish_snapshot(store, id, description->size_bytes, NULL, err) < 0 ||
        store_put_snapshot_node(store, id, restoration->node.text, err) < 0 ||
        store_get_sandbox_status(store, snapshot.sandbox.text, &parent, err) < 0)
        return error_pass(err);
    parent.busy = false;
    parent.observed = parent.desired = SANDBOX_DELETED;
    return sandbox_status_save(store, &parent, err);
}

static int write_volume(struct store *store, void *context, struct error *err)
{
    const struct restoration *restoration = context;
    struct volume_record volume = {
        .id = restoration->orphan.id,
        .size_mib = restoration->description.size_bytes / MIB,
        .node = restoration->node,
        .created_at_ms = uuid_time_ms(restoration->orphan.id.text),
    };

    text_set(volume.project, sizeof(volume.project), restoration->caller->project);
    if (store_add_volume(store, &volume, err) < 0)
        return error_pass(err);
    return store_put_volume_state(store, volume.id.text, VOLUME_AVAILABLE, err);
}

static int describe(struct control *control, struct restoration *restoration, struct arena *arena,
                    struct error *err)
{
    const struct orphan *orphan = &restoration->orphan;
    struct orphan_ref request = {0};

    restoration->node = orphan->node;
    if (!*orphan->node.text && route_to_project(control, "", &restoration->node, err) < 0)
        return error_pass(err);
    if (orphan->kind == ORPHAN_STATE)
        request.key = orphan->keys.items[0];
    else if (orphan->kind == ORPHAN_SANDBOX)
        request.sandbox = orphan->id;
    else if (orphan->kind == ORPHAN_SNAPSHOT)
        request.snapshot = orphan->id;
    else
        request.volume = orphan->id;
    return node_client_call(control, restoration->node.text,
                            rpc_orphan_describe(&request, arena, &restoration->description),
                            COPY_TIMEOUT_MS, err);
}

int control_restore_orphan(struct control *control, const struct caller *caller, const char *id,
                           struct error *err)
{
    auto_arena struct arena arena = {0};
    struct restoration restoration = {caller};
    const struct orphan *orphan = &restoration.orphan;

    if (control_find_orphan(control, id, &arena, &restoration.orphan, err) < 0)
        return error_pass(err);
    if (orphan->has_orphaned_sandbox)
        return error_refuse(err, EBUSY, REASON_WRONG_STATE,
                            "its sandbox is an orphan too; restore or delete %s first",
                            uuid_short(orphan->sandbox.text));
    if (describe(control, &restoration, &arena, err) < 0)
        return error_pass(err);
    if (!*orphan->sandbox.text)
        return commit_durably(control,
                              orphan->kind == ORPHAN_VOLUME ? write_volume : write_snapshot,
                              &restoration, err);
    if (commit_durably(control, write_sandbox, &restoration, err) < 0)
        return error_pass(err);
    change_announce(control, orphan->sandbox.text);
    runner_work(control, orphan->sandbox.text, deadline_after(0));

    /* If the sandbox's former node misses this, its copy is removed when it next reports it. */
    const struct sandbox_status *before = &restoration.before;
    if (*before->node.text && node_link_is_up(control, before->node.text))
        (void)relocation_discard(control, before->node.text, &orphan->sandbox, before->revision,
                                 err);
    return 0;
}
