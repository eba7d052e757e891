/* Giving an orphan its place in the database. */
#include "protocol/reasons.h"
#include "server/control/nodes/node_links.h"
#include "server/control/operations/admission.h"
#include "server/control/records/operation_log.h"
#include "server/control/records/sandbox_status.h"
#include "server/control/resources/orphans.h"
#include "server/control/watch/reports.h"
#include "server/store/projects.h"

struct restoration {
    const struct caller *caller;
    const json_t *orphan;
    const json_t *description;    /* from orphan.describe */
    struct uuid id;               /* of the sandbox, the snapshot or the volume */
    struct uuid node;             /* that has described it */
    struct sandbox_status before; /* of a sandbox that the database knew */
};

static json_t *attached_secrets(const json_t *secrets)
{
    auto_json json_t *names = json_array();
    json_t *secret;
    size_t i;

    json_array_foreach (secrets, i, secret) {
        if (json_get_flag(secret, "attached", false) && !json_get_flag(secret, "own", false))
            json_array_append(names, json_object_get(secret, "name"));
    }
    return json_array_size(names) ? take_pointer(names) : NULL;
}

static json_t *mounts_of(const json_t *machine)
{
    auto_json json_t *mounts = json_array();
    json_t *volume;
    size_t i;

    json_array_foreach (json_object_get(machine, "volumes"), i, volume)
        json_array_append_new(mounts,
                              json_pack("{ss ss sb}", "volume", json_get_text(volume, "volume", ""),
                                        "mount", json_get_text(volume, "mount", ""), "read_only",
                                        json_get_flag(volume, "read_only", false)));
    return json_array_size(mounts) ? take_pointer(mounts) : NULL;
}

/* The network is closed, because the policy that the owner wrote and would be shown is lost. */
static int add_sandbox(struct store *store, const struct uuid *id, const char *project,
                       const json_t *description, struct error *err)
{
    const json_t *machine = json_object_get(description, "machine");
    const json_t *template = json_object_get(machine, "template");
    auto_json json_t *rules = json_array();
    auto_sandbox_record struct sandbox_record sandbox = {
        .id = *id,
        .template = text_copy(json_get_text(template, "name", "")),
        .template_digest = text_copy(json_get_text(template, "digest", "")),
        .effective = {json_get_integer(machine, "vcpus", 0),
                      json_get_integer(machine, "memory_mib", 0),
                      json_get_integer(machine, "disk_mib", 0)},
        .volumes = mounts_of(machine),
        .secrets = attached_secrets(json_object_get(description, "secrets")),
        .idle = idle_from_timeout(0, false),
        .created_at_ms = uuid_time_ms(id->text),
    };

    text_set(sandbox.project, sizeof(sandbox.project), project);
    if (require_project(store, project, err) < 0 ||
        store_add_sandbox(store, &sandbox, rules, json_object_get(description, "env"), err) < 0)
        return error_pass(err);
    return volumes_hold(store, &sandbox, err) < 0 ? error_wrap(err, "restore its volumes first")
                                                  : 0;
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

/* The copy that it had is not noted as replaced, and so becomes an orphan in turn. */
static int point_at_parcel(struct store *store, const struct restoration *restoration,
                           struct sandbox_status *status, struct error *err)
{
    struct bucket_copy copy = {.at_ms = json_get_integer(restoration->orphan, "created_at_ms", 0)};
    const json_t *key = json_array_get(json_object_get(restoration->orphan, "keys"), 0);

    text_set(copy.key, sizeof(copy.key), json_string_value(key));
    text_set(copy.host_class, sizeof(copy.host_class),
             json_get_text(restoration->description, "host_class", ""));
    status->node = (struct uuid){0};
    status->location = LOCATION_BUCKET;
    return store_put_copy(store, status->id.text, &copy, err);
}

/* The folder has the rules of its own time, until this update has closed its network. */
static int point_at_node(struct store *store, const struct restoration *restoration,
                         struct sandbox_status *status, struct error *err)
{
    auto_json json_t *arguments = json_pack("{s[]}", "rules");
    struct operation_record update;

    status->node = restoration->node;
    status->location = LOCATION_NODE;
    return operation_log_add(store, status, OPERATION_UPDATE, arguments, &update, err);
}

static int write_sandbox(struct store *store, void *context, struct error *err)
{
    struct restoration *restoration = context;
    const json_t *description = restoration->description;
    const json_t *report = json_object_get(description, "status");
    bool is_state = text_equal(json_get_text(restoration->orphan, "kind", NULL), "state");
    const char *id = restoration->id.text;
    int64_t now = clock_wall_ms();
    struct sandbox_status status;
    int found = store_get_sandbox_status(store, id, &restoration->before, err);

    if (found > 0 && !is_state)
        return refuse_restored(err);
    if (found < 0 ||
        (found ? check_at_rest(store, &restoration->before, err)
               : add_sandbox(store, &restoration->id, json_get_text(description, "project", ""),
                             description, err)) < 0 ||
        store_get_sandbox_status(store, id, &status, err) < 0 ||
        (is_state ? point_at_parcel : point_at_node)(store, restoration, &status, err) < 0)
        return error_pass(err);

    status.revision = -1;
    if (!sandbox_status_observe(&status, report))
        return error_say(err, EPROTO, "the node gave no usable status");
    status.busy = false;
    status.desired = status.observed;
    sandbox_status_explain(&status, REASON_RECOVERED,
                           "the operator has restored it from an orphan");
    if (sandbox_status_save(store, &status, err) < 0)
        return error_pass(err);
    /* Its time as an orphan does not count as idle. */
    return store_put_activity(store, id, (int64_t[ACTIVITY_COUNT]){now, now, now}, now, err);
}

/* A snapshot names only its project's certificate authority, by the digest of the project's name.
 */
static int find_project(struct store *store, const json_t *machine, char ret[PROJECT_SIZE],
                        struct error *err)
{
    const char *wanted = json_get_text(json_object_get(machine, "authority"), "file", NULL);
    auto_json json_t *projects = NULL;
    char digest[DIGEST_SIZE];

    if (store_list_projects(store, NULL, &projects, err) < 0)
        return error_pass(err);
    json_array_append_new(projects, json_pack("{ss}", "name", DEFAULT_PROJECT));
    for (size_t i = 0; i < json_array_size(projects); i++) {
        text_set(ret, PROJECT_SIZE, json_get_text(json_array_get(projects, i), "name", ""));
        digest_of(bytes_of_text(ret), digest);
        if (text_equal(digest, wanted))
            return 0;
    }
    return error_refuse(err, ENOENT, REASON_PROJECT_NOT_FOUND,
                        "the database lacks its project; make that with `berth project set`");
}

/* A snapshot has its template and size from its sandbox's row, so it gets a deleted one. Upkeep
 * then stores the snapshot, or finds that the bucket has it. */
static int write_snapshot(struct store *store, void *context, struct error *err)
{
    const struct restoration *restoration = context;
    const json_t *description = restoration->description;
    const char *id = restoration->id.text;
    struct snapshot_record snapshot = {restoration->id, uuid_new(),
                                       .created_at_ms = uuid_time_ms(id)};
    struct sandbox_status parent;

    if (find_project(store, json_object_get(description, "machine"), snapshot.project, err) < 0 ||
        add_sandbox(store, &snapshot.sandbox, snapshot.project, description, err) < 0 ||
        store_add_snapshot(store, &snapshot, err) < 0 ||
        store_finish_snapshot(store, id, json_get_integer(description, "size_bytes", 0), NULL,
                              err) < 0 ||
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
        .id = restoration->id,
        .size_mib = json_get_integer(restoration->description, "size_bytes", 0) / MIB,
        .node = restoration->node,
        .created_at_ms = uuid_time_ms(restoration->id.text),
    };

    text_set(volume.project, sizeof(volume.project), restoration->caller->project);
    if (store_add_volume(store, &volume, err) < 0)
        return error_pass(err);
    return store_put_volume_state(store, volume.id.text, VOLUME_AVAILABLE, err);
}

static int describe(struct control *control, struct restoration *restoration, json_t **ret,
                    struct error *err)
{
    const json_t *orphan = restoration->orphan;
    const char *kind = json_get_text(orphan, "kind", "");

    if (!uuid_parse(json_get_text(orphan, "node", NULL), &restoration->node) &&
        placement_home_of(control, "", &restoration->node, err) < 0)
        return error_pass(err);

    auto_json json_t *request = json_pack("{ss}", "node", restoration->node.text);
    if (text_equal(kind, "state"))
        json_object_set(request, "key", json_array_get(json_object_get(orphan, "keys"), 0));
    else
        json_object_set(request, kind, json_object_get(orphan, "id"));

    auto_fd int fd =
        node_client_stream(control, "orphan.describe", request, COPY_TIMEOUT_MS, ret, err);
    return fd < 0 ? fd : 0;
}

int control_restore_orphan(struct control *control, const struct caller *caller, const char *id,
                           struct error *err)
{
    auto_json json_t *orphan = NULL, *description = NULL;

    if (control_find_orphan(control, id, &orphan, err) < 0)
        return error_pass(err);

    struct restoration restoration = {caller, orphan};
    const char *sandbox = json_get_text(orphan, "sandbox", NULL);
    if (sandbox && json_get_flag(orphan, "is_on_a_node_too", false))
        return error_refuse(err, EBUSY, REASON_WRONG_STATE,
                            "its sandbox is an orphan too; restore or delete %s first",
                            uuid_short(sandbox));
    text_set(restoration.id.text, sizeof(restoration.id.text), sandbox ? sandbox : id);
    if (describe(control, &restoration, &description, err) < 0)
        return error_pass(err);
    restoration.description = description;
    if (!sandbox)
        return commit_durably(control,
                              text_equal(json_get_text(orphan, "kind", NULL), "volume")
                                  ? write_volume
                                  : write_snapshot,
                              &restoration, err);
    if (commit_durably(control, write_sandbox, &restoration, err) < 0)
        return error_pass(err);
    change_announce(control, sandbox);
    runner_work(control, sandbox, deadline_after(0));

    /* A node that misses this is rid of its copy when it next reports it. */
    const struct sandbox_status *before = &restoration.before;
    if (*before->node.text && node_link_is_up(control, before->node.text))
        (void)reports_remove_leftover(control, before->node.text, sandbox, before->revision, err);
    return 0;
}
