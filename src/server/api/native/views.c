#include "server/api/native/views.h"

#include "protocol/api/ids.h"
#include "server/api/native/errors.h"
#include "server/control/resources/idle.h"

static struct condition_view view_condition(const char *type, const struct sandbox_record *sandbox)
{
    return (struct condition_view){.condition_type = type,
                                   .status = sandbox->state == SANDBOX_RUNNING ? "true" : "false",
                                   .reason = *sandbox->reason ? sandbox->reason
                                                              : sandbox_state_name(sandbox->state),
                                   .message = sandbox->message};
}

struct sandbox_view view_sandbox(const struct sandbox_record *sandbox, struct arena *arena)
{
    const struct sandbox_settings *settings = &sandbox->settings;
    struct sandbox_view view = {
        .id = prefixed_id(arena, SANDBOX_PREFIX, sandbox->id.text),
        .name = sandbox->name,
        .settings = *settings,
        .state = sandbox_state_name(sandbox->state),
        .state_reason = sandbox->reason,
        .state_message = sandbox->message,
        .failure_code = sandbox->state == SANDBOX_FAILED ? "runtime_failure" : NULL,
        .template = sandbox->template,
        .template_digest = sandbox->template_digest,
        .runtime = sandbox->vmm,
        .accel = sandbox->accel,
        .resources = {sandbox->requested},
        .effective_resources = {sandbox->effective},
        .expires_at_ms = idle_expiry(sandbox),
        .node_id = sandbox->node.text,
        .stored_in = sandbox->location == LOCATION_NODE ? "node" : "bucket",
        .last_stored_at_ms = sandbox->copied_at_ms,
        .ends_at_ms = settings->lifetime_ms ? sandbox->created_at_ms + settings->lifetime_ms : 0,
        .origin_snapshot_id = prefixed_id(arena, SNAPSHOT_PREFIX, sandbox->origin.text),
        .origin_sandbox_id = prefixed_id(arena, SANDBOX_PREFIX, sandbox->origin_sandbox.text),
        .snapshot_schedule = {sandbox->snapshot_schedule.interval_ms,
                              sandbox->snapshot_schedule.keep},
        .created_at_ms = sandbox->created_at_ms,
        .updated_at_ms = sandbox->updated_at_ms,
    };

    if (settings->idle.timeout_ms)
        view.idle_action = idle_policy_deletes(&settings->idle) ? "delete" : "suspend";
    LIST_ADD(arena, &view.conditions, view_condition("ready", sandbox));
    LIST_ADD(arena, &view.conditions, view_condition("network_ready", sandbox));
    return view;
}

struct variant_view view_variant(const struct template *template, struct arena *arena)
{
    struct variant_view view = {
        .reference = arena_format(arena, "%s:%s", template->name, template->tag),
        .content_hash = template->digest,
        .arch = "x86_64",
        .built_at_ms = template->created_at_ms,
        .artifact_size_bytes = template->size_bytes,
        .source = template->source,
        .resources = {template->resources},
    };

    if (template->start) {
        view.start = template->start->argv;
        view.ready = template->start->ready;
    }
    return view;
}

const char *view_operation_kind(enum operation_kind kind, struct arena *arena)
{
    switch (kind) {
    case OPERATION_SNAPSHOT:
        return "checkpoint_sandbox";
    case OPERATION_ENABLE_SNAPSHOTS:
        return "enable_sandbox_snapshots";
    case OPERATION_DISABLE_SNAPSHOTS:
        return "disable_sandbox_snapshots";
    case OPERATION_CREATE_VOLUME:
    case OPERATION_DELETE_VOLUME:
        return operation_kind_name(kind);
    default:
        return arena_format(arena, "%s_sandbox", operation_kind_name(kind));
    }
}

static void add_failure(struct operation_view *view, const struct error *failure,
                        struct arena *arena)
{
    struct native_error meaning = native_classify(failure);
    struct operation_error *error = ARENA_NEW(arena, struct operation_error);

    *error = (struct operation_error){view->id, view->kind, failure->text, failure->reason};
    view->terminal_error_code = meaning.status == 500 ? "operation_failed" : meaning.code;
    view->terminal_error = error;
}

static const struct operation_result *view_result(const struct operation_record *operation,
                                                  struct arena *arena)
{
    struct operation_result *result = ARENA_NEW(arena, struct operation_result);

    if (operation_is_on_volume(operation)) {
        *result = (struct operation_result){.type = "volume", .volume_id = operation->volume.text};
        return result;
    }
    *result = (struct operation_result){
        .type = "sandbox",
        .sandbox_id = prefixed_id(arena, SANDBOX_PREFIX, operation->sandbox.text),
        .state = sandbox_state_name(operation->result),
        .action = operation_kind_name(operation->kind),
        .snapshot_id = prefixed_id(arena, SNAPSHOT_PREFIX, operation->snapshot.text),
    };
    return result;
}

struct operation_view view_operation(const struct operation_record *operation, struct arena *arena)
{
    const char *state = operation_state_name(operation->state);
    bool on_volume = operation_is_on_volume(operation);
    struct operation_view view = {
        .id = prefixed_id(arena, OPERATION_PREFIX, operation->id.text),
        .kind = view_operation_kind(operation->kind, arena),
        .state = state,
        .target_type = on_volume ? "volume" : "sandbox",
        .target_id = prefixed_id(arena, on_volume ? "" : SANDBOX_PREFIX, operation->target.text),
        .progress_message =
            arena_format(arena, "%s %s", operation_kind_name(operation->kind), state),
        .created_at_ms = operation->created_at_ms,
        .started_at_ms = operation->started_at_ms,
        .completed_at_ms = operation->completed_at_ms,
        .updated_at_ms = operation->updated_at_ms,
    };

    if (operation->state == OPERATION_SUCCEEDED)
        view.result = view_result(operation, arena);
    else if (operation_has_ended(operation))
        add_failure(&view, &operation->failure, arena);
    return view;
}

struct operation_handle view_handle(const struct operation_record *operation, struct arena *arena)
{
    struct operation_handle handle = {
        .operation_id = prefixed_id(arena, OPERATION_PREFIX, operation->id.text),
        .sandbox_id = prefixed_id(arena, SANDBOX_PREFIX, operation->sandbox.text),
        .snapshot_id = prefixed_id(arena, SNAPSHOT_PREFIX, operation->snapshot.text),
    };

    if (operation_has_ended(operation)) {
        struct operation_view *ended = ARENA_NEW(arena, struct operation_view);

        *ended = view_operation(operation, arena);
        handle.operation = ended;
    }
    return handle;
}

struct attach_view view_attach(const struct attach_token *token, struct arena *arena)
{
    static const char *transports[] = {"first_frame", "sec_websocket_protocol",
                                       "authorization_header"};

    return (struct attach_view){.token = prefixed_id(arena, ATTACH_TOKEN_PREFIX, token->text),
                                .expires_at_ms = token->expires_at_ms,
                                .token_transport = {transports, COUNT_OF(transports)}};
}
