/* A fork is one commit: the snapshot, if the source is a sandbox, and a create for each child. The
 * creates wait in their lanes until the snapshot is ready. */
#include "protocol/reasons.h"
#include "server/control/operations/admission.h"
#include "server/control/resources/snapshots.h"

/* Twice what one request can set, so that a line of forks cannot grow it without end. */
#define ENV_BYTES_LIMIT (128 * KIB)

struct fork {
    const struct fork_request *request;
    json_t *made; /* {snapshot, operations}: also the receipt */
};

void fork_result_free(struct fork_result *result)
{
    free(result->children);
    *result = (struct fork_result){0};
}

static int queue_snapshot(struct store *store, const struct admission *outer, const char *sandbox,
                          struct uuid *ret, struct error *err)
{
    struct snapshot_record snapshot = {.kind = SNAPSHOT_FORK};
    auto_json json_t *arguments = json_object();
    struct admission admission = {outer->control,     outer->caller, .sandbox = sandbox,
                                  OPERATION_SNAPSHOT, arguments,     prepare_snapshot,
                                  &snapshot};

    if (admission_write_action(store, &admission, err) < 0)
        return error_pass(err);
    *ret = snapshot.id;
    return 0;
}

static int adjust_inherited(json_t *inherited, const struct fork_request *request,
                            struct error *err)
{
    if (request->env && json_object_update(json_object_get(inherited, "env"), request->env) < 0)
        json_object_set(inherited, "env", request->env);
    if (request->metadata)
        json_object_set(inherited, "metadata", request->metadata);
    if (!json_get_flag(json_object_get(json_object_get(inherited, "idle"), "auto_lifecycle"),
                       "inheritable", true))
        json_object_set_new(inherited, "idle", idle_from_timeout(0, false));
    if (request->idle)
        json_object_set(inherited, "idle", request->idle);
    if (request->lifetime_ms)
        json_object_set_new(inherited, "lifetime", json_integer(request->lifetime_ms));
    lease_restart(json_object_get(inherited, "idle"));
    /* A secret allows its hosts, so a closed network has none. */
    if (request->sets_policy && !request->policy)
        json_object_del(inherited, "secrets");
    if (request->sets_policy) {
        json_object_del(inherited, "policy");
        json_object_del(inherited, "rules");
        json_object_update_new(inherited, json_pack("{s:O*, s:O*}", "policy", request->policy,
                                                    "rules", request->rules));
    }
    if (json_dumpb(json_object_get(inherited, "env"), NULL, 0, JSON_COMPACT) > ENV_BYTES_LIMIT)
        return error_refuse(err, EINVAL, REASON_BAD_VALUE,
                            "env must be at most %d bytes, with the variables that are inherited",
                            (int)ENV_BYTES_LIMIT);
    return 0;
}

static int copy_ports(struct store *store, const struct sandbox_record *child, const json_t *ports,
                      struct error *err)
{
    for (size_t i = 0; i < json_array_size(ports); i++) {
        const json_t *port = json_array_get(ports, i);
        struct port_setting setting = {(int)json_get_integer(port, "port", 0),
                                       json_get_text(port, "access", "private"),
                                       json_get_text(port, "host", NULL)};

        if (store_put_port(store, child->project, child->id.text, &setting, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int write_child(struct store *store, const struct snapshot_record *snapshot,
                       const json_t *inherited, const struct fork_request *request, char *name,
                       json_t *operations, struct error *err)
{
    struct sandbox_record child = {.id = uuid_new(),
                                   .name = name,
                                   .template = snapshot->template,
                                   .template_digest = snapshot->template_digest,
                                   .requested = snapshot->requested,
                                   .effective = snapshot->effective,
                                   .metadata = json_object_get(inherited, "metadata"),
                                   .policy = json_object_get(inherited, "policy"),
                                   .volumes = json_object_get(inherited, "volumes"),
                                   .idle = json_object_get(inherited, "idle"),
                                   .secrets = json_object_get(inherited, "secrets"),
                                   .lifetime_ms = json_get_integer(inherited, "lifetime", 0),
                                   .origin = snapshot->id,
                                   .created_at_ms = clock_wall_ms()};
    auto_json json_t *source = json_pack("{s:s}", "snapshot", snapshot->id.text);
    struct operation_record operation;

    capacity_queue_allow_wait(source, request->room_wait_ms);
    text_set(child.project, sizeof(child.project), snapshot->project);
    if ((request->needs_unique_name && check_name_is_free(store, child.project, name, err) < 0) ||
        write_new_sandbox(store, &child, source, json_object_get(inherited, "rules"),
                          json_object_get(inherited, "env"), &operation, err) < 0 ||
        copy_ports(store, &child, request->ports, err) < 0)
        return error_pass(err);
    return json_array_append_new(operations, json_string(operation.id.text));
}

static int write_fork(struct store *store, void *context, struct error *err)
{
    struct admission *admission = context;
    struct fork *fork = admission->context;
    const struct fork_request *request = fork->request;
    int64_t count = request->count ? request->count : 1;
    auto_snapshot_record struct snapshot_record snapshot = {0};
    auto_json json_t *inherited = NULL;
    struct uuid taken;

    json_decref(take_pointer(fork->made));
    int repeat = receipt_recall_result(store, &admission->receipt, &fork->made, err);
    if (repeat != 0)
        return repeat;
    if ((request->sandbox && queue_snapshot(store, admission, request->sandbox, &taken, err) < 0) ||
        find_snapshot(store, admission->caller, request->sandbox ? taken.text : request->snapshot,
                      &snapshot, &inherited, err) < 0 ||
        (!request->sandbox && require_ready(&snapshot, err) < 0) ||
        check_capacity(admission, count, &snapshot.effective, request->room_wait_ms, err) < 0 ||
        adjust_inherited(inherited, request, err) < 0)
        return error_pass(err);

    fork->made = json_pack("{s:s, s:[]}", "snapshot", snapshot.id.text, "operations");
    for (int number = 1; number <= count; number++) {
        auto_free char *name =
            request->name ? text_format(count > 1 ? "%s-%d" : "%s", request->name, number) : NULL;
        if (write_child(store, &snapshot, inherited, request, name,
                        json_object_get(fork->made, "operations"), err) < 0)
            return error_pass(err);
    }
    return receipt_keep_result(store, &admission->receipt, fork->made, err);
}

static int read_children(struct control *control, const struct caller *caller, const json_t *ids,
                         int64_t deadline, struct fork_result *result, struct error *err)
{
    for (size_t i = 0; i < result->count; i++) {
        if (control_get_operation(control, caller, json_string_value(json_array_get(ids, i)),
                                  deadline_left(deadline), &result->children[i], err) < 0)
            return error_pass(err);
    }
    return 0;
}

int control_fork(struct control *control, const struct caller *caller,
                 const struct fork_request *request, const struct idempotency *idempotency,
                 int wait_ms, struct fork_result *ret, struct error *err)
{
    struct fork fork = {request};
    struct admission admission = {control, caller, receipt_for(caller, idempotency),
                                  .context = &fork};
    int64_t deadline = deadline_after(wait_ms);
    int result =
        control->node_connector || request->room_wait_ms ? 0 : placement_check_host(control, err);

    if (result == 0)
        result = admission_commit(&admission, 0, write_fork, err);
    auto_json json_t *made = fork.made;
    const json_t *ids = json_object_get(made, "operations");

    if (result < 0)
        return result;
    (void)uuid_parse(json_get_text(made, "snapshot", NULL), &ret->snapshot);
    ret->count = json_array_size(ids);
    ret->children = alloc_resize(NULL, ret->count, sizeof(*ret->children));

    store_sync(control->store);
    if (request->sandbox)
        runner_work(control, request->sandbox, deadline_after(0));
    if (read_children(control, caller, ids, deadline_after(0), ret, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < ret->count; i++)
        runner_work(control, ret->children[i].sandbox.text, deadline_after(0));
    return read_children(control, caller, ids, deadline, ret, err);
}
