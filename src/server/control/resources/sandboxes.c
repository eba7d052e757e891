/* Requests that make or change a sandbox. */
#include "server/control/resources/sandboxes.h"

#include "protocol/api/limits.h"
#include "server/control/cluster/placement.h"
#include "server/control/nodes/node_client.h"
#include "server/control/operations/capacity_queue.h"
#include "server/control/operations/creation.h"
#include "server/control/records/idle_rules.h"
#include "server/control/records/lookup.h"
#include "server/control/records/mounts.h"
#include "server/control/records/operation_log.h"
#include "server/control/records/sealed_secrets.h"
#include "server/control/resources/templates.h"

struct creation {
    const struct sandbox_request *request;
    struct new_sandbox sandbox;
    struct error doomed; /* if it has a code, the create is accepted only to fail with this */
};

static int write_create(struct store *store, void *context, struct error *err)
{
    struct admission *admission = context;
    const struct creation *creation = admission->context;
    const struct sandbox_request *request = creation->request;
    const struct sandbox_record *record = &creation->sandbox.record;
    int repeat = admission_recall(store, admission, err);

    if (repeat != 0)
        return repeat;
    if (request->needs_unique_name &&
        check_name_is_free(store, record->project, record->name, err) < 0)
        return error_pass(err);
    if ((!creation->doomed.code &&
         check_capacity(admission, 1, &record->effective, request->room_wait_ms, err) < 0) ||
        secrets_require(store, record->project, record->settings.secrets, err) < 0 ||
        write_new_sandbox(store, &creation->sandbox, &admission->operation, err) < 0 ||
        (request->ports &&
         store_put_port(store, record->project, record->id.text, request->ports, err) < 0) ||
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

static int check_size(const struct sandbox_size *size, struct error *err)
{
    if (check_range("vcpu", size->vcpus, 1, SANDBOX_MAX_VCPUS, err) < 0 ||
        check_range("memory_mib", size->memory_mib, SANDBOX_MIN_MEMORY_MIB, SANDBOX_MAX_MEMORY_MIB,
                    err) < 0)
        return error_pass(err);
    return check_range("disk_mib", size->disk_mib, DISK_MIN_MIB, DISK_MAX_MIB, err);
}

/* Checks the request, and fills in the sandbox that it asks for. */
static int plan_create(struct control *control, const struct caller *caller,
                       struct creation *creation, struct arena *arena, struct error *err)
{
    const struct sandbox_request *request = creation->request;
    struct sandbox_record *record = &creation->sandbox.record;
    struct template template = {0};

    if (idle_validate(&request->settings.idle, err) < 0 ||
        mounts_check(request->settings.volumes, err) < 0)
        return error_pass(err);
    if (control_find_template(control, caller, request->template, arena, &template, err) < 0) {
        if (!error_is(err, REASON_TEMPLATE_RELEASE_NOT_FOUND))
            return error_pass(err);
        creation->doomed = *err;
    }

    const char *digest = template.digest ? template.digest : "";
    creation->sandbox = (struct new_sandbox){
        .record = {.id = uuid_new(),
                   .name = request->name,
                   .template = request->template,
                   .template_digest = digest,
                   .requested = request->size,
                   .effective = sandbox_size_or(
                       request->size, sandbox_size_or(template.resources, control->default_size)),
                   .settings = request->settings,
                   .created_at_ms = clock_wall_ms()},
        .env = request->env,
        .rules = request->rules,
        .template = arena_format(arena, "%s@%s", template.name ? template.name : "", digest),
        .room_wait_ms = request->room_wait_ms};
    text_set(record->project, sizeof(record->project), caller->project);
    if (!idle_policy_is_set(&record->settings.idle))
        record->settings.idle = idle_policy_of_timeout(arena, 0, false);
    if (check_size(&record->effective, err) < 0)
        return error_pass(err);

    /* A create that may wait for room finds its node when its turn has come. */
    if (creation->doomed.code || request->room_wait_ms)
        return 0;
    return control->cluster ? placement_for_sandbox(control, record, NULL, &record->node, err)
                            : node_client_check_shortage(control, err);
}

int control_create(struct control *control, const struct caller *caller,
                   const struct sandbox_request *request, const struct idempotency *idempotency,
                   int wait_ms, struct operation_record *ret, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct creation creation = {request};
    struct admission admission = {control, caller, receipt_for(caller, idempotency),
                                  .context = &creation};
    /* A repeat is answered even if its template has gone since. */
    int repeat = admission_recall(control->store, &admission, err);

    if (repeat < 0)
        return repeat;
    if (!repeat && (plan_create(control, caller, &creation, &arena, err) < 0 ||
                    admission_commit(&admission, 0, write_create, err) < 0))
        return error_pass(err);
    return admission_start_work(&admission, wait_ms, ret, err);
}

/* A start may take a sandbox back to an older state only if its node was lost already when the
 * owner asked, since only then could the owner see what it costs. */
static int note_recovery(struct store *store, struct admission *admission, struct error *err)
{
    struct sandbox_status status;

    if (find_sandbox_status(store, admission->caller, admission->sandbox, &status, err) < 0)
        return error_pass(err);
    admission->arguments.recover = some_flag(text_equal(status.reason, REASON_NODE_LOST));
    return 0;
}

int control_act(struct control *control, const struct caller *caller,
                const struct action_request *request, const struct idempotency *idempotency,
                int wait_ms, struct operation_record *ret, struct error *err)
{
    struct admission admission = {
        control,
        caller,
        receipt_for(caller, idempotency),
        .sandbox = request->sandbox,
        .kind = request->kind,
        .arguments.request.lifecycle = {.cold = request->cold,
                                        .kill = request->kind == OPERATION_KILL,
                                        .force = request->force},
        .prepare = request->may_recover ? note_recovery : NULL};

    capacity_queue_allow_wait(&admission.arguments, request->room_wait_ms);
    return admit_action(&admission, wait_ms, ret, err);
}

static int check_tag(struct store *store, const struct admission *admission, const char *expected,
                     struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};
    struct backlog backlog;

    if (find_sandbox(store, admission->caller, admission->sandbox, &sandbox, err) < 0 ||
        store_get_backlog(store, admission->sandbox, &backlog, err) < 0)
        return error_pass(err);
    /* An unfinished operation might change the policy. */
    if (backlog.count)
        return error_refuse(err, EAGAIN, REASON_OPERATION_PENDING,
                            "the sandbox has operations waiting; try again when they are done");

    return text_equal(policy_tag(sandbox.settings.policy, &sandbox.arena), expected)
               ? 0
               : error_refuse(err, EBUSY, REASON_POLICY_CHANGED,
                              "the policy has changed since it was read; read it again");
}

struct update {
    const char *expected_tag;
    struct sandbox_changes changes;
    struct arena *arena;
};

static int prepare_update(struct store *store, struct admission *admission, struct error *err)
{
    struct update *update = admission->context;
    struct rule_list *rules = &update->changes.rules;

    if (update->expected_tag && check_tag(store, admission, update->expected_tag, err) < 0)
        return error_pass(err);
    if (!update->changes.sets_policy)
        return 0;
    if (references_bind(store, admission->caller->project, rules, update->arena, err) < 0)
        return error_pass(err);
    admission->arguments.request.lifecycle.rules = rules->items ? *rules : NO_RULES;
    return 0;
}

int control_update(struct control *control, const struct caller *caller,
                   const struct update_request *request, const struct idempotency *idempotency,
                   int wait_ms, struct operation_record *ret, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct update update = {request->expected_tag, request->changes, &arena};
    struct admission admission = {control,
                                  caller,
                                  receipt_for(caller, idempotency),
                                  .sandbox = request->sandbox,
                                  .kind = OPERATION_UPDATE,
                                  .arguments.changes = &update.changes,
                                  .prepare = prepare_update,
                                  .context = &update};

    if (idle_validate(&request->changes.settings.idle, err) < 0)
        return error_pass(err);
    return admit_action(&admission, wait_ms, ret, err);
}
