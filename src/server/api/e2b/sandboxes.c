#include "server/api/e2b/sandboxes.h"

#include "server/api/e2b/lifecycle.h"
#include "server/api/e2b/network.h"
#include "server/api/e2b/snapshots.h"
#include "server/api/e2b/templates.h"
#include "server/api/e2b/views.h"
#include "server/api/e2b/volumes.h"
#include "server/control/resources/idle.h"
#include "server/control/resources/ports.h"
#include "server/control/resources/sandboxes.h"
#include "server/control/resources/snapshots.h"

/* If a create took longer than this, as a first boot does, the sandbox's time starts again. */
#define SLOW_CREATE_MS 500

/* Gives the view of a new sandbox. One that failed is deleted, because the client never learns its
 * id and so could not delete it. */
static int settle_new(struct api_request *request, const struct operation_record *create,
                      int64_t timeout_ms, struct e2b_sandbox_access *ret, struct error *err)
{
    const char *id = create->sandbox.text;
    struct error ignored;

    if (e2b_require_success(create, err) < 0) {
        (void)e2b_act(request, id, OPERATION_DELETE, false, &ignored);
        return error_pass(err);
    }
    if (create->completed_at_ms - create->created_at_ms > SLOW_CREATE_MS &&
        control_set_time_limit(request->control, &request->caller, id, timeout_ms, false, err) < 0)
        return error_pass(err);
    return e2b_view_access(request, id, ret, err);
}

static struct idle_policy idle_policy_of(const struct e2b_create_body *body, int64_t timeout_ms)
{
    enum operation_kind action = !body->auto_pause         ? OPERATION_DELETE
                                 : body->auto_pause_memory ? OPERATION_SUSPEND
                                                           : OPERATION_STOP;

    return idle_policy_of_time_limit(timeout_ms, action, body->auto_resume);
}

static int create_from_snapshot(struct api_request *request, const struct sandbox_request *wanted,
                                const char *snapshot, struct operation_record *ret,
                                struct error *err)
{
    auto_fork_result struct fork_result made = {0};
    struct port_record ports = {.setting = *wanted->ports};
    struct fork_request fork = {.snapshot = snapshot,
                                .env = wanted->env,
                                .settings = wanted->settings,
                                .sets_policy = true,
                                .rules = wanted->rules,
                                .ports = {&ports, 1}};
    /* The key has been looked up as a create's already, and a fork's receipt has another form. So
     * the fork gets a scope of its own. */
    struct idempotency own = request->idempotency;

    own.scope = "create from a snapshot";
    if (wanted->settings.volumes.count || wanted->size.vcpus || wanted->size.memory_mib)
        return bad_value(err, "volumeMounts",
                         "and sizes are those of the snapshot; leave them out");
    fork.settings.volumes = (struct volume_mount_list){0};
    /* A template has no metadata to pass on, so neither does a snapshot that stands for one. */
    if (!fork.settings.metadata.json)
        fork.settings.metadata.json = "{}";
    if (control_fork(request->control, &request->caller, &fork, own.key ? &own : NULL, E2B_WAIT_MS,
                     &made, err) < 0)
        return error_pass(err);
    *ret = made.children[0];
    return 0;
}

int e2b_create(struct api_request *request, struct error *err)
{
    struct arena *arena = &request->arena;
    struct e2b_create_body body = {0};

    if (request_decode(request, e2b_create_body_target(&body), err) < 0)
        return error_pass(err);

    int64_t timeout_ms = 1000 * integer_or(body.timeout_s, request->route->variant);
    struct port_setting ports = {ANY_PORT, body.is_public ? "public" : "private", body.masked_host};
    struct sandbox_request wanted = {
        .template = e2b_template_reference(body.template_id, arena),
        .size = body.size,
        .settings = {.metadata = body.metadata, .idle = idle_policy_of(&body, timeout_ms)},
        .ports = &ports};
    text_map_set(arena, &wanted.env, "E2B_SANDBOX", "true");
    text_map_set(arena, &wanted.env, "E2B_TEMPLATE_ID", body.template_id);
    text_map_merge(arena, &wanted.env, body.env);
    if (e2b_compile_network(request, &body.egress, &wanted.settings.policy, &wanted.rules, err) <
            0 ||
        e2b_resolve_mounts(request, body.mounts, &wanted.settings.volumes, err) < 0)
        return error_pass(err);

    struct operation_record operation = {0};
    struct e2b_sandbox_access view = {0};
    struct uuid snapshot;
    struct error ignored;
    int result = control_create(request->control, &request->caller, &wanted,
                                e2b_idempotency(request), E2B_WAIT_MS, &operation, err);
    if (result < 0 && error_is(err, REASON_TEMPLATE_NOT_FOUND) &&
        e2b_find_snapshot(request, body.template_id, &snapshot, &ignored) > 0)
        result = create_from_snapshot(request, &wanted, snapshot.text, &operation, err);
    if (result < 0 || settle_new(request, &operation, timeout_ms, &view, err) < 0)
        return error_pass(err);
    return reply_message(request, 201, e2b_sandbox_access_message(&view));
}

int e2b_connect(struct api_request *request, struct error *err)
{
    const char *id = request->sandbox.text;
    enum sandbox_state state = control_state_of(request->control, &request->caller, id);
    bool wakes = !e2b_is_running(state);
    bool has_memory =
        state != SANDBOX_STOPPED && state != SANDBOX_STOPPING && state != SANDBOX_FAILED;
    auto_sandbox_record struct sandbox_record sandbox = {0};
    struct e2b_connect_body body = {0};
    struct e2b_sandbox_access view = {0};

    if (request_decode(request, e2b_connect_body_target(&body), err) < 0 ||
        control_get(request->control, &request->caller, id, &sandbox, err) < 0)
        return error_pass(err);
    /* A resume may repeat what the sandbox does at its timeout, but not change it. */
    if (body.auto_pause.is_set && body.auto_pause.value == e2b_deletes_at_timeout(&sandbox))
        return bad_value(err, "autoPause", "is fixed when a sandbox is created; leave it out");
    if (wakes && e2b_act(request, id, has_memory ? OPERATION_WAKE : OPERATION_START,
                         !body.memory && has_memory, err) < 0)
        return error_pass(err);
    /* A sandbox from another dialect does not get a time limit merely by being connected to. */
    if ((sandbox.settings.idle.time_limit.ends_at_ms &&
         control_set_time_limit(request->control, &request->caller, id, 1000 * body.timeout_s,
                                !wakes, err) < 0) ||
        e2b_view_access(request, id, &view, err) < 0)
        return error_pass(err);
    return reply_message(request, wakes ? 201 : 200, e2b_sandbox_access_message(&view));
}

int e2b_kill(struct api_request *request, struct error *err)
{
    return e2b_act(request, request->sandbox.text, OPERATION_DELETE, false, err) < 0
               ? error_pass(err)
               : e2b_no_content(request);
}

int e2b_set_timeout(struct api_request *request, struct error *err)
{
    struct e2b_timeout_body body = {0};

    if (request_decode(request, e2b_timeout_body_target(&body), err) < 0 ||
        control_set_time_limit(request->control, &request->caller, request->sandbox.text,
                               1000 * body.timeout_s, false, err) < 0)
        return error_pass(err);
    return e2b_no_content(request);
}

int e2b_pause(struct api_request *request, struct error *err)
{
    const char *id = request->sandbox.text;
    enum sandbox_state state = control_state_of(request->control, &request->caller, id);
    struct e2b_pause_body body = {0};

    if (state == SANDBOX_SUSPENDED || state == SANDBOX_STOPPED)
        return error_refuse(err, EBUSY, REASON_WRONG_STATE, "the sandbox is already paused");
    if (request_decode(request, e2b_pause_body_target(&body), err) < 0 ||
        e2b_act(request, id, body.memory ? OPERATION_SUSPEND : OPERATION_STOP, false, err) < 0)
        return error_pass(err);
    return e2b_no_content(request);
}

static struct e2b_fork_outcome
settle_child(struct api_request *request, const struct operation_record *create, int64_t timeout_ms)
{
    struct e2b_sandbox_access *view = ARENA_NEW(&request->arena, struct e2b_sandbox_access);
    struct error failure;

    if (settle_new(request, create, timeout_ms, view, &failure) >= 0)
        return (struct e2b_fork_outcome){.sandbox = view};

    struct e2b_error *error = ARENA_NEW(&request->arena, struct e2b_error);
    *error = (struct e2b_error){e2b_status(&failure), arena_text(&request->arena, failure.text)};
    return (struct e2b_fork_outcome){.error = error};
}

int e2b_fork(struct api_request *request, struct error *err)
{
    struct fork_request fork = {request->sandbox.text};
    auto_sandbox_record struct sandbox_record source = {0};
    auto_fork_result struct fork_result made = {0};
    struct e2b_fork_body body = {0};
    struct e2b_fork_outcomes outcomes = {0};

    if (request_decode(request, e2b_fork_body_target(&body), err) < 0 ||
        control_get(request->control, &request->caller, fork.sandbox, &source, err) < 0 ||
        control_list_ports(request->control, &request->caller, fork.sandbox, &request->arena,
                           &fork.ports, err) < 0)
        return error_pass(err);

    const struct idle_policy *idle = &source.settings.idle;
    int64_t timeout_ms = 1000 * body.timeout_s;
    fork.count = body.count;
    fork.settings.idle = idle_policy_of_time_limit(
        timeout_ms, idle->time_limit.ends_at_ms ? idle->time_limit.action : OPERATION_DELETE,
        flag_or(idle->wakes_on_access, false));
    if (control_fork(request->control, &request->caller, &fork, e2b_idempotency(request),
                     E2B_WAIT_MS, &made, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < made.count; i++)
        LIST_ADD(&request->arena, &outcomes, settle_child(request, &made.children[i], timeout_ms));
    return reply_message(request, 201, e2b_fork_outcomes_message(&outcomes));
}

int e2b_update_network(struct api_request *request, struct error *err)
{
    struct update_request update = {request->sandbox.text, .changes.sets_policy = true};
    struct e2b_egress egress = {0};
    struct operation_record operation = {0};

    if (request_decode(request, e2b_egress_target(&egress), err) < 0 ||
        e2b_compile_network(request, &egress, &update.changes.settings.policy,
                            &update.changes.rules, err) < 0 ||
        control_update(request->control, &request->caller, &update, NULL, E2B_WAIT_MS, &operation,
                       err) < 0 ||
        e2b_require_success(&operation, err) < 0)
        return error_pass(err);
    return e2b_no_content(request);
}
