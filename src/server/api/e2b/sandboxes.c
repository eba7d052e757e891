/* Making and changing sandboxes. E2B's timeout is a lease, and its pause is a suspend. */
#include "protocol/reasons.h"
#include "server/api/e2b/shared.h"
#include "server/control/resources/idle.h"
#include "server/control/resources/snapshots.h"

#define DEFAULT_TIMEOUT_S 300
/* A create that took longer, as a first boot does, must not eat into the sandbox's time. */
#define SLOW_CREATE_MS 500

bool e2b_is_running(enum sandbox_state state)
{
    return state == SANDBOX_RUNNING || state == SANDBOX_CREATING || state == SANDBOX_STARTING ||
           state == SANDBOX_RESUMING || state == SANDBOX_RESTORING;
}

static int64_t read_timeout_ms(struct input *input, int64_t fallback_s)
{
    return 1000 * input_integer(input, "timeout", 0, IDLE_MAX_MS / 1000, fallback_s);
}

int e2b_act(struct api_request *request, const char *sandbox, enum operation_kind kind, bool cold,
            struct error *err)
{
    struct operation_record operation = {0};

    if (control_act(request->control, &request->caller,
                    &(struct action_request){sandbox, kind, cold}, NULL, E2B_WAIT_MS, &operation,
                    err) < 0)
        return error_pass(err);
    return e2b_require_success(&operation, err);
}

/* The client never learns the id of a sandbox that failed, so it could not delete it. */
static int settle_new(struct api_request *request, const struct operation_record *create,
                      int64_t timeout_ms, json_t **ret, struct error *err)
{
    const char *id = create->sandbox.text;
    struct error ignored;

    if (e2b_require_success(create, err) < 0) {
        (void)e2b_act(request, id, OPERATION_DELETE, false, &ignored);
        return error_pass(err);
    }
    if (create->completed_at_ms - create->created_at_ms > SLOW_CREATE_MS &&
        control_set_lease(request->control, &request->caller, id, timeout_ms, false, err) < 0)
        return error_pass(err);
    return e2b_view_sandbox(request, id, ret, err);
}

static json_t *read_lease(struct input *input, int64_t timeout_ms)
{
    struct input resume = input_within(input, "autoResume", input_object(input, "autoResume"));
    bool pauses = input_flag(input, "autoPause", false);
    bool keeps_memory = input_flag(input, "autoPauseMemory", true);
    bool resumes = input_flag(&resume, "enabled", false);

    if (pauses && !keeps_memory && resumes)
        input_reject(input, "autoResume", "needs the memory that autoPauseMemory false drops");
    return idle_from_lease(timeout_ms,
                           !pauses        ? OPERATION_DELETE
                           : keeps_memory ? OPERATION_SUSPEND
                                          : OPERATION_STOP,
                           resumes);
}

static int create_from_snapshot(struct api_request *request, const struct sandbox_request *wanted,
                                const char *snapshot, struct operation_record *ret,
                                struct error *err)
{
    auto_json json_t *none = json_object();
    auto_fork_result struct fork_result made = {0};
    auto_json json_t *ports = json_pack("[{si ss ss*}]", "port", ANY_PORT, "access",
                                        wanted->ports->access, "host", wanted->ports->host);
    struct fork_request fork = {.snapshot = snapshot,
                                .env = wanted->env,
                                .metadata = wanted->metadata ? wanted->metadata : none,
                                .sets_policy = true,
                                .policy = wanted->policy,
                                .rules = wanted->rules,
                                .idle = wanted->idle,
                                .ports = ports};
    /* A fork's receipt has another form than a create's, which has been looked for already. */
    struct idempotency own = request->idempotency;

    own.scope = "create from a snapshot";
    if (json_array_size(wanted->volumes) || wanted->size.vcpus || wanted->size.memory_mib)
        return bad_value(err, "volumeMounts",
                         "and sizes are those of the snapshot; leave them out");
    if (control_fork(request->control, &request->caller, &fork, own.key ? &own : NULL, E2B_WAIT_MS,
                     &made, err) < 0)
        return error_pass(err);
    *ret = made.children[0];
    return 0;
}

int e2b_create(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    struct input network = input_within(&input, "network", input_object(&input, "network"));
    const char *given = input_text(&input, "templateID", 1, KIB);
    int64_t timeout_ms = read_timeout_ms(&input, request->route->variant);
    struct port_setting ports = {
        ANY_PORT, input_flag(&network, "allowPublicTraffic", true) ? "public" : "private",
        input_text(&network, "maskRequestHost", 1, 256)};
    auto_json json_t *env = json_pack("{ss ss*}", "E2B_SANDBOX", "true", "E2B_TEMPLATE_ID", given);
    auto_json json_t *idle = read_lease(&input, timeout_ms), *mounts = json_array();
    auto_json json_t *policy = NULL, *rules = NULL;
    auto_free char *template = e2b_template_reference(given ? given : "");
    struct sandbox_request wanted = {
        template,     .env = env,        .metadata = input_metadata(&input),
        .idle = idle, .volumes = mounts, .ports = &ports};
    struct operation_record operation = {0};
    struct uuid snapshot;
    json_t *view = NULL;

    input_require(&input, "templateID");
    (void)json_object_update(env, input_env(&input, "envVars", false));
    wanted.size.vcpus = input_integer(&input, "cpuCount", 1, SANDBOX_MAX_VCPUS, 0);
    wanted.size.memory_mib =
        input_integer(&input, "memoryMB", SANDBOX_MIN_MEMORY_MIB, SANDBOX_MAX_MEMORY_MIB, 0);
    if (ports.host && ports.host[strspn(ports.host, LETTERS_AND_DIGITS ".-_:[]${}")])
        input_reject(&network, "maskRequestHost", "must be a host name, which may hold ${PORT}");
    if (e2b_read_network(request, &network, input_flag(&input, "allow_internet_access", true),
                         &policy, &rules, err) < 0 ||
        e2b_read_mounts(request, &input, mounts, err) < 0)
        return error_pass(err);
    wanted.policy = policy;
    wanted.rules = rules;

    int result = control_create(request->control, &request->caller, &wanted,
                                e2b_idempotency(request), E2B_WAIT_MS, &operation, err);
    struct error ignored;
    if (result < 0 && error_is(err, REASON_TEMPLATE_NOT_FOUND) &&
        e2b_find_snapshot(request, given, &snapshot, &ignored) > 0)
        result = create_from_snapshot(request, &wanted, snapshot.text, &operation, err);
    if (result < 0 || settle_new(request, &operation, timeout_ms, &view, err) < 0)
        return error_pass(err);
    return reply_json(request, 201, view);
}

/* A resume may repeat what the sandbox does at its timeout, but not change it. */
static int check_auto_pause(struct input *input, const json_t *idle)
{
    bool pauses = !text_equal(json_get_text(json_object_get(idle, "lease"), "action",
                                            idle_deletes(idle) ? "delete" : "suspend"),
                              "delete");

    if (input_flag(input, "autoPause", pauses) != pauses)
        input_reject(input, "autoPause", "is fixed when a sandbox is created; leave it out");
    return input_result(input);
}

int e2b_connect(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    int64_t timeout_ms = read_timeout_ms(&input, DEFAULT_TIMEOUT_S);
    bool cold = !input_flag(&input, "memory", true);
    const char *id = request->sandbox.text;
    enum sandbox_state state = control_state_of(request->control, &request->caller, id);
    bool wakes = !e2b_is_running(state);
    bool has_memory =
        state != SANDBOX_STOPPED && state != SANDBOX_STOPPING && state != SANDBOX_FAILED;
    auto_sandbox_record struct sandbox_record sandbox = {0};
    json_t *view = NULL;

    if (input_result(&input) < 0 ||
        control_get(request->control, &request->caller, id, &sandbox, err) < 0 ||
        check_auto_pause(&input, sandbox.idle) < 0 ||
        (wakes && e2b_act(request, id, has_memory ? OPERATION_WAKE : OPERATION_START,
                          cold && has_memory, err) < 0))
        return error_pass(err);
    /* A sandbox from another dialect does not get an end merely by being connected to. */
    if ((json_object_get(sandbox.idle, "lease") &&
         control_set_lease(request->control, &request->caller, id, timeout_ms, !wakes, err) < 0) ||
        e2b_view_sandbox(request, id, &view, err) < 0)
        return error_pass(err);
    return reply_json(request, wakes ? 201 : 200, view);
}

int e2b_kill(struct api_request *request, struct error *err)
{
    return e2b_act(request, request->sandbox.text, OPERATION_DELETE, false, err) < 0
               ? error_pass(err)
               : e2b_no_content(request);
}

int e2b_set_timeout(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    int64_t timeout_ms = read_timeout_ms(&input, 0);

    input_require(&input, "timeout");
    if (input_result(&input) < 0 ||
        control_set_lease(request->control, &request->caller, request->sandbox.text, timeout_ms,
                          false, err) < 0)
        return error_pass(err);
    return e2b_no_content(request);
}

int e2b_pause(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    enum operation_kind kind =
        input_flag(&input, "memory", true) ? OPERATION_SUSPEND : OPERATION_STOP;
    enum sandbox_state state =
        control_state_of(request->control, &request->caller, request->sandbox.text);

    if (state == SANDBOX_SUSPENDED || state == SANDBOX_STOPPED)
        return error_refuse(err, EBUSY, REASON_WRONG_STATE, "the sandbox is already paused");
    if (input_result(&input) < 0 || e2b_act(request, request->sandbox.text, kind, false, err) < 0)
        return error_pass(err);
    return e2b_no_content(request);
}

int e2b_fork(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    int64_t timeout_ms = read_timeout_ms(&input, DEFAULT_TIMEOUT_S);
    struct fork_request fork = {request->sandbox.text,
                                .count = input_integer(&input, "count", 1, FORK_MAX_COUNT, 1)};
    auto_sandbox_record struct sandbox_record source = {0};
    auto_fork_result struct fork_result made = {0};
    auto_json json_t *ports = NULL;

    if (input_result(&input) < 0 ||
        control_get(request->control, &request->caller, fork.sandbox, &source, err) < 0 ||
        control_list_ports(request->control, &request->caller, fork.sandbox, &ports, err) < 0)
        return error_pass(err);

    enum operation_kind at_end = OPERATION_DELETE;
    (void)operation_kind_parse(
        json_get_text(json_object_get(source.idle, "lease"), "action", "delete"), &at_end);
    auto_json json_t *idle = fork.idle =
        idle_from_lease(timeout_ms, at_end, json_get_flag(source.idle, "wakes_on_access", false));
    fork.ports = ports;
    if (control_fork(request->control, &request->caller, &fork, e2b_idempotency(request),
                     E2B_WAIT_MS, &made, err) < 0)
        return error_pass(err);

    json_t *results = json_array();
    for (size_t i = 0; i < made.count; i++) {
        json_t *view = NULL;

        json_array_append_new(
            results, settle_new(request, &made.children[i], timeout_ms, &view, err) >= 0
                         ? json_pack("{so}", "sandbox", view)
                         : json_pack("{s{si so}}", "error", "code", e2b_status(err), "message",
                                     json_from_bytes(bytes_of_text(err->text))));
    }
    return reply_json(request, 201, results);
}

int e2b_update_network(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    auto_json json_t *policy = NULL, *rules = NULL;
    struct operation_record operation = {0};

    if (e2b_read_network(request, &input, input_flag(&input, "allow_internet_access", true),
                         &policy, &rules, err) < 0 ||
        control_update(request->control, &request->caller,
                       &(struct update_request){request->sandbox.text, NULL, true, policy, rules},
                       NULL, E2B_WAIT_MS, &operation, err) < 0 ||
        e2b_require_success(&operation, err) < 0)
        return error_pass(err);
    return e2b_no_content(request);
}
