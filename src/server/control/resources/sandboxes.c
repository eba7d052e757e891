/* Requests that make or change a sandbox. */
#include "lib/image/catalog.h"
#include "protocol/reasons.h"
#include "server/control/operations/admission.h"
#include "server/control/records/operation_log.h"
#include "server/control/resources/templates.h"

struct creation {
    const struct sandbox_request *request;
    const struct sandbox_record *sandbox;
    json_t *source;      /* what the node makes it from */
    struct error doomed; /* it is accepted only to fail with this */
};

static int write_create(struct store *store, void *context, struct error *err)
{
    struct admission *admission = context;
    const struct creation *creation = admission->context;
    const struct sandbox_record *sandbox = creation->sandbox;
    int repeat = admission_recall(store, admission, err);

    if (repeat != 0)
        return repeat;
    if (creation->request->needs_unique_name &&
        check_name_is_free(store, sandbox->project, sandbox->name, err) < 0)
        return error_pass(err);
    if ((!creation->doomed.code && check_capacity(admission, 1, &sandbox->effective,
                                                  creation->request->room_wait_ms, err) < 0) ||
        secrets_require(store, sandbox->project, sandbox->secrets, err) < 0 ||
        write_new_sandbox(store, sandbox, creation->source, creation->request->rules,
                          creation->request->env, &admission->operation, err) < 0 ||
        (creation->request->ports && store_put_port(store, sandbox->project, sandbox->id.text,
                                                    creation->request->ports, err) < 0) ||
        receipt_keep(store, &admission->receipt, &admission->operation.id, err) < 0)
        return error_pass(err);
    if (!creation->doomed.code)
        return 0;

    struct job job = {admission->operation, .cleaned_up = true};
    job.operation.failure = creation->doomed;
    return operation_log_write_end(store, &job, err);
}

static int check_range(const char *name, int64_t value, int64_t min, int64_t max, struct error *err)
{
    if (value < min || value > max)
        return error_refuse(err, EINVAL, REASON_BAD_SIZE, "%s must be from %lld to %lld, not %lld",
                            name, (long long)min, (long long)max, (long long)value);
    return 0;
}

static int resolve_size(const struct sandbox_size *asked, const struct sandbox_size *fallback,
                        struct sandbox_size *ret, struct error *err)
{
    ret->vcpus = asked->vcpus ? asked->vcpus : fallback->vcpus;
    ret->memory_mib = asked->memory_mib ? asked->memory_mib : fallback->memory_mib;
    ret->disk_mib = asked->disk_mib ? asked->disk_mib : fallback->disk_mib;
    if (check_range("vcpu", ret->vcpus, 1, SANDBOX_MAX_VCPUS, err) < 0 ||
        check_range("memory_mib", ret->memory_mib, SANDBOX_MIN_MEMORY_MIB, SANDBOX_MAX_MEMORY_MIB,
                    err) < 0)
        return error_pass(err);
    return check_range("disk_mib", ret->disk_mib, DISK_MIN_MIB, DISK_MAX_MIB, err);
}

static struct sandbox_size default_size_of(const struct control *control, const json_t *template)
{
    const json_t *wanted = json_object_get(template, "resources");
    const struct sandbox_size *usual = &control->default_size;

    return (struct sandbox_size){json_get_integer(wanted, "vcpus", usual->vcpus),
                                 json_get_integer(wanted, "memory_mib", usual->memory_mib),
                                 json_get_integer(wanted, "disk_mib", usual->disk_mib)};
}

static json_t *describe_source(const struct sandbox_record *sandbox, const json_t *template)
{
    const struct sandbox_size *size = &sandbox->effective;

    return json_pack("{s:s++, s:I, s:I, s:I, s:O*}", "template",
                     json_get_text(template, "name", ""), "@", sandbox->template_digest, "vcpus",
                     (json_int_t)size->vcpus, "memory_mib", (json_int_t)size->memory_mib,
                     "disk_mib", (json_int_t)size->disk_mib, "volumes", sandbox->volumes);
}

static int submit_create(struct admission *admission, const struct sandbox_request *request,
                         struct error *err)
{
    struct control *control = admission->control;
    auto_sandbox_record struct sandbox_record sandbox = {.requested = request->size};
    struct creation creation = {request, &sandbox};
    auto_json json_t *template = NULL;

    if (idle_validate(request->idle, err) < 0 || volumes_check_mounts(request->volumes, err) < 0)
        return error_pass(err);
    if (control_find_template(control, admission->caller, request->template, &template, err) < 0) {
        if (!error_is(err, REASON_TEMPLATE_RELEASE_NOT_FOUND))
            return error_pass(err);
        creation.doomed = *err;
    }
    struct sandbox_size fallback = default_size_of(control, template);
    if (resolve_size(&request->size, &fallback, &sandbox.effective, err) < 0)
        return error_pass(err);

    sandbox.id = uuid_new();
    text_set(sandbox.project, sizeof(sandbox.project), admission->caller->project);
    sandbox.name = request->name ? text_copy(request->name) : NULL;
    sandbox.template = text_copy(request->template);
    sandbox.template_digest = text_copy(json_get_text(template, "digest", ""));
    sandbox.metadata = json_incref(request->metadata);
    sandbox.policy = json_incref(request->policy);
    sandbox.volumes = json_array_size(request->volumes) ? json_incref(request->volumes) : NULL;
    sandbox.secrets = json_incref(request->secrets);
    sandbox.idle = request->idle ? json_incref(request->idle) : idle_from_timeout(0, false);
    sandbox.lifetime_ms = request->lifetime_ms;
    sandbox.created_at_ms = clock_wall_ms();

    /* One that may wait finds its node when its turn has come. */
    if (!creation.doomed.code && !request->room_wait_ms &&
        (control->node_connector
             ? placement_for_sandbox(control, &sandbox, NULL, &sandbox.node, err)
             : placement_check_host(control, err)) < 0)
        return error_pass(err);

    auto_json json_t *source = creation.source = describe_source(&sandbox, template);
    capacity_queue_allow_wait(source, request->room_wait_ms);
    admission->context = &creation;
    int result = admission_commit(admission, 0, write_create, err);
    admission->context = NULL;
    return result;
}

int control_create(struct control *control, const struct caller *caller,
                   const struct sandbox_request *request, const struct idempotency *idempotency,
                   int wait_ms, struct operation_record *ret, struct error *err)
{
    struct admission admission = {control, caller, receipt_for(caller, idempotency)};
    /* A repeat is answered even if its template has gone since. */
    int repeat = admission_recall(control->store, &admission, err);

    if (repeat < 0 || (!repeat && submit_create(&admission, request, err) < 0))
        return error_pass(err);
    return admission_start_work(&admission, wait_ms, ret, err);
}

static json_t *action_arguments(const struct action_request *request)
{
    json_t *arguments =
        json_pack("{so* so* so* ss*}", "kill", request->kind == OPERATION_KILL ? json_true() : NULL,
                  "cold", request->cold ? json_true() : NULL, "force",
                  request->force ? json_true() : NULL, "cause", request->cause);

    capacity_queue_allow_wait(arguments, request->room_wait_ms);
    return arguments;
}

/* Only an owner who could have seen what it costs takes a sandbox back in time. */
static int note_recovery(struct store *store, struct admission *admission, struct error *err)
{
    struct sandbox_status status;

    if (find_sandbox_status(store, admission->caller, admission->sandbox, &status, err) < 0)
        return error_pass(err);
    return json_object_set_new(admission->arguments, "recover",
                               json_boolean(text_equal(status.reason, REASON_NODE_LOST)));
}

int control_act(struct control *control, const struct caller *caller,
                const struct action_request *request, const struct idempotency *idempotency,
                int wait_ms, struct operation_record *ret, struct error *err)
{
    auto_json json_t *arguments = action_arguments(request);
    struct admission admission = {control,
                                  caller,
                                  receipt_for(caller, idempotency),
                                  .sandbox = request->sandbox,
                                  request->kind,
                                  arguments,
                                  request->may_recover ? note_recovery : NULL};

    return admit_action(&admission, wait_ms, ret, err);
}

int queue_own_action(struct control *control, const struct caller *caller,
                     const struct action_request *request, struct operation_record *ret,
                     struct error *err)
{
    auto_json json_t *arguments = action_arguments(request);
    struct admission admission = {control, caller, .sandbox = request->sandbox, request->kind,
                                  arguments};

    if (store_transact(control->store, TRANSACTION_DURABLE, admission_write_action, &admission,
                       err) < 0)
        return error_pass(err);
    return admission_start_work(&admission, 0, ret, err);
}

char *policy_tag(const json_t *policy)
{
    auto_free char *text = json_dumps(policy, JSON_COMPACT | JSON_SORT_KEYS);
    char digest[DIGEST_SIZE];

    digest_of(bytes_of_text(text ? text : ""), digest);
    return text_format("\"%s\"", digest);
}

static int check_tag(struct store *store, const struct admission *admission, const char *expected,
                     struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};
    struct backlog backlog;

    if (find_sandbox(store, admission->caller, admission->sandbox, &sandbox, err) < 0 ||
        store_get_backlog(store, admission->sandbox, &backlog, err) < 0)
        return error_pass(err);
    /* One of them might change the policy. */
    if (backlog.count)
        return error_refuse(err, EAGAIN, REASON_OPERATION_PENDING,
                            "the sandbox has operations waiting; try again when they are done");

    auto_free char *tag = policy_tag(sandbox.policy);
    return text_equal(tag, expected)
               ? 0
               : error_refuse(err, EBUSY, REASON_POLICY_CHANGED,
                              "the policy has changed since it was read; read it again");
}

static int prepare_update(struct store *store, struct admission *admission, struct error *err)
{
    const struct update_request *request = admission->context;

    if (request->expected_tag && check_tag(store, admission, request->expected_tag, err) < 0)
        return error_pass(err);
    return references_bind(store, admission->caller->project, request->rules, err);
}

int control_update(struct control *control, const struct caller *caller,
                   const struct update_request *request, const struct idempotency *idempotency,
                   int wait_ms, struct operation_record *ret, struct error *err)
{
    auto_json json_t *arguments = json_pack("{s:{s:O*, s:O*}}", "changes", "metadata",
                                            request->metadata, "idle", request->idle);
    struct admission admission = {control,
                                  caller,
                                  receipt_for(caller, idempotency),
                                  .sandbox = request->sandbox,
                                  OPERATION_UPDATE,
                                  arguments,
                                  prepare_update,
                                  (void *)request};

    if (idle_validate(request->idle, err) < 0)
        return error_pass(err);
    if (request->sets_policy) {
        auto_json json_t *rules = request->rules ? json_incref(request->rules) : json_array();
        json_object_set(arguments, "rules", rules);
        json_object_update_new(json_object_get(arguments, "changes"),
                               json_pack("{s:O?, s:O}", "policy", request->policy, "rules", rules));
    }
    return admit_action(&admission, wait_ms, ret, err);
}
