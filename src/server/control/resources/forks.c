/* A fork is one commit: the snapshot, if the source is a sandbox, and a create for each child. The
 * children's runners wait until the snapshot is ready. */
#include "server/control/resources/snapshots.h"

#include "protocol/store/receipt.h"
#include "server/control/nodes/node_client.h"
#include "server/control/operations/creation.h"
#include "server/control/operations/runner.h"
#include "server/control/records/lookup.h"

/* Twice what one request can set, so that a line of forks cannot grow the variables without end. */
#define ENV_BYTES_LIMIT (128 * KIB)

struct fork {
    const struct fork_request *request;
    struct arena *arena;
    struct fork_receipt made;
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
    struct admission admission = {outer->control,
                                  outer->caller,
                                  .sandbox = sandbox,
                                  .kind = OPERATION_SNAPSHOT,
                                  .prepare = prepare_snapshot,
                                  .context = &snapshot};

    if (admission_write_action(store, &admission, err) < 0)
        return error_pass(err);
    *ret = snapshot.id;
    return 0;
}

/* Lays what the request sets over what the snapshot has. */
static int adjust_inherited(struct inherited_settings *inherited,
                            const struct fork_request *request, struct arena *arena,
                            struct error *err)
{
    struct sandbox_settings *settings = &inherited->settings;
    struct time_limit *limit = &settings->idle.time_limit;

    text_map_merge(arena, &inherited->env, request->env);
    if (!idle_policy_is_inheritable(&settings->idle))
        settings->idle = idle_policy_of_timeout(arena, 0, false);
    sandbox_settings_overlay(settings, &request->settings);
    if (limit->ends_at_ms)
        limit->ends_at_ms = clock_wall_ms() + limit->length_ms;
    if (request->sets_policy) {
        settings->policy = request->settings.policy;
        inherited->rules = request->rules;
        /* A secret allows its hosts, so a closed network has no secrets. */
        if (!settings->policy.json)
            settings->secrets = (struct text_list){0};
    }
    if (message_size(text_map_message(&inherited->env)) > ENV_BYTES_LIMIT)
        return error_refuse(err, EINVAL, REASON_BAD_VALUE,
                            "env must be at most %d bytes, with the variables that are inherited",
                            (int)ENV_BYTES_LIMIT);
    return 0;
}

static int write_child(struct store *store, struct fork *fork,
                       const struct snapshot_record *snapshot,
                       const struct inherited_settings *inherited, const char *name,
                       struct error *err)
{
    const struct fork_request *request = fork->request;
    struct new_sandbox child = {.record = {.id = uuid_new(),
                                           .name = name,
                                           .template = snapshot->template,
                                           .template_digest = snapshot->template_digest,
                                           .requested = snapshot->requested,
                                           .effective = snapshot->effective,
                                           .settings = inherited->settings,
                                           .origin = snapshot->id,
                                           .created_at_ms = clock_wall_ms()},
                                .env = inherited->env,
                                .rules = inherited->rules,
                                .room_wait_ms = request->room_wait_ms};
    struct operation_record operation;

    text_set(child.record.project, sizeof(child.record.project), snapshot->project);
    if ((request->needs_unique_name &&
         check_name_is_free(store, snapshot->project, name, err) < 0) ||
        write_new_sandbox(store, &child, &operation, err) < 0)
        return error_pass(err);
    FOR_EACH (port, request->ports) {
        if (store_put_port(store, snapshot->project, child.record.id.text, &port->setting, err) < 0)
            return error_pass(err);
    }
    LIST_ADD(fork->arena, &fork->made.operations, operation.id);
    return 0;
}

static int write_fork(struct store *store, void *context, struct error *err)
{
    struct admission *admission = context;
    struct fork *fork = admission->context;
    const struct fork_request *request = fork->request;
    int64_t count = request->count ? request->count : 1;
    auto_snapshot_record struct snapshot_record snapshot = {0};
    struct inherited_settings inherited = {0};
    struct uuid taken;
    int repeat = receipt_recall_result(store, &admission->receipt, fork->arena,
                                       fork_receipt_target(&fork->made), err);

    if (repeat != 0)
        return repeat;
    if ((request->sandbox && queue_snapshot(store, admission, request->sandbox, &taken, err) < 0) ||
        find_snapshot(store, admission->caller, request->sandbox ? taken.text : request->snapshot,
                      &snapshot, &inherited, err) < 0 ||
        (!request->sandbox && require_ready(&snapshot, err) < 0) ||
        check_capacity(admission, count, &snapshot.effective, request->room_wait_ms, err) < 0 ||
        adjust_inherited(&inherited, request, &snapshot.arena, err) < 0)
        return error_pass(err);

    fork->made = (struct fork_receipt){snapshot.id};
    for (int number = 1; number <= count; number++) {
        auto_free char *name =
            request->name ? text_format(count > 1 ? "%s-%d" : "%s", request->name, number) : NULL;
        if (write_child(store, fork, &snapshot, &inherited, name, err) < 0)
            return error_pass(err);
    }
    return receipt_keep_result(store, &admission->receipt, fork_receipt_message(&fork->made), err);
}

static int read_children(struct control *control, const struct caller *caller, struct uuid_list ids,
                         int64_t deadline, struct fork_result *result, struct error *err)
{
    for (size_t i = 0; i < ids.count; i++) {
        if (control_get_operation(control, caller, ids.items[i].text, deadline_left(deadline),
                                  &result->children[i], err) < 0)
            return error_pass(err);
    }
    return 0;
}

int control_fork(struct control *control, const struct caller *caller,
                 const struct fork_request *request, const struct idempotency *idempotency,
                 int wait_ms, struct fork_result *ret, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct fork fork = {request, &arena};
    struct admission admission = {control, caller, receipt_for(caller, idempotency),
                                  .context = &fork};
    int64_t deadline = deadline_after(wait_ms);

    if ((!control->cluster && !request->room_wait_ms &&
         node_client_check_shortage(control, err) < 0) ||
        admission_commit(&admission, 0, write_fork, err) < 0)
        return error_pass(err);
    ret->snapshot = fork.made.snapshot;
    ret->count = fork.made.operations.count;
    ret->children = alloc_resize(NULL, ret->count, sizeof(*ret->children));

    store_sync(control->store);
    if (request->sandbox)
        runner_work(control, request->sandbox, deadline_after(0));
    if (read_children(control, caller, fork.made.operations, deadline_after(0), ret, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < ret->count; i++)
        runner_work(control, ret->children[i].sandbox.text, deadline_after(0));
    return read_children(control, caller, fork.made.operations, deadline, ret, err);
}
