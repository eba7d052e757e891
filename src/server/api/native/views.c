#include "server/api/native/views.h"

#include "server/api/native/errors.h"
#include "server/api/native/ids.h"
#include "server/control/resources/idle.h"

json_t *view_time(int64_t wall_ms)
{
    char text[TIMESTAMP_SIZE];

    clock_format(wall_ms, text);
    return wall_ms ? json_string(text) : json_null();
}

/* An error's text can be cut in mid-character, and json_pack would then fail as a whole. */
static json_t *text_or_null(const char *text)
{
    return text && *text ? json_from_bytes(bytes_of_text(text)) : json_null();
}

static json_t *count_or_null(int64_t count)
{
    return count ? json_integer(count) : json_null();
}

static void put(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value);
}

static json_t *view_size(const struct sandbox_size *size)
{
    return json_pack("{s:o, s:o, s:o}", "vcpu", count_or_null(size->vcpus), "memory_mib",
                     count_or_null(size->memory_mib), "disk_mib", count_or_null(size->disk_mib));
}

static json_t *view_condition(const char *type, const struct sandbox_record *sandbox)
{
    const char *state = sandbox_state_name(sandbox->state);

    return json_pack("{s:s, s:s, s:s, s:o}", "condition_type", type, "status",
                     sandbox->state == SANDBOX_RUNNING ? "true" : "false", "reason",
                     sandbox->reason[0] ? sandbox->reason : state, "message",
                     json_from_bytes(bytes_of_text(sandbox->message ? sandbox->message : "")));
}

static json_t *id_or_null(const char *prefix, const struct uuid *id)
{
    return *id->text ? native_id(prefix, id->text) : json_null();
}

static json_t *view_duration(int64_t milliseconds)
{
    if (milliseconds % 1000)
        return json_sprintf("%lld.%03ds", (long long)(milliseconds / 1000),
                            (int)(milliseconds % 1000));
    return milliseconds ? json_sprintf("%llds", (long long)(milliseconds / 1000)) : json_null();
}

static void put_idle(json_t *view, const struct sandbox_record *sandbox)
{
    int64_t timeout_ms = json_get_integer(sandbox->idle, "timeout_ms", 0);
    json_t *lifecycle = json_object_get(sandbox->idle, "auto_lifecycle");

    put(view, "expires_at", view_time(idle_expiry(sandbox)));
    put(view, "idle_timeout", view_duration(timeout_ms));
    put(view, "idle_action",
        text_or_null(!timeout_ms                   ? ""
                     : idle_deletes(sandbox->idle) ? "delete"
                                                   : "suspend"));
    put(view, "auto_lifecycle", lifecycle ? json_incref(lifecycle) : json_null());
}

/* other is the member that names the mount's other end: "volume" or "sandbox". */
static json_t *view_mounts(const json_t *mounts, const char *other, const char *prefix)
{
    json_t *views = json_array(), *mount;
    size_t index;

    json_array_foreach (mounts, index, mount)
        json_array_append_new(
            views,
            json_pack("{s+:o, s:O, s:s}", other, "_id",
                      native_id(prefix, json_get_text(mount, other, "")), "mount",
                      json_object_get(mount, "mount"), "permissions",
                      json_get_flag(mount, "read_only", false) ? "read_only" : "read_write"));
    return views;
}

json_t *view_snapshot(const struct snapshot_record *snapshot)
{
    json_t *view = json_object();

    put(view, "id", native_id(SNAPSHOT_PREFIX, snapshot->id.text));
    put(view, "sandbox_id", native_id(SANDBOX_PREFIX, snapshot->sandbox.text));
    put(view, "snapshot_type", json_string("full"));
    put(view, "state", json_string(snapshot_state_name(snapshot->state)));
    put(view, "label", text_or_null(snapshot->name));
    put(view, "retention_tier", json_string(snapshot_kind_name(snapshot->kind)));
    put(view, "size_bytes", count_or_null(snapshot->size_bytes));
    put(view, "resources", view_size(&snapshot->effective));
    put(view, "template", text_or_null(snapshot->template));
    put(view, "template_digest", text_or_null(snapshot->template_digest));
    put(view, "stored_in", json_string(snapshot->copied_at_ms ? "bucket" : "node"));
    put(view, "failure_reason", text_or_null(snapshot->failure));
    put(view, "created_at", view_time(snapshot->created_at_ms));
    return view;
}

json_t *view_volume(const struct volume_record *volume)
{
    json_t *view = json_object();

    put(view, "id", json_string(volume->id.text));
    put(view, "name", text_or_null(volume->name));
    put(view, "type", json_string("ebs"));
    put(view, "state", json_string(volume_state_name(volume->state)));
    put(view, "size_gib", json_integer((volume->size_mib + KIB - 1) / KIB));
    put(view, "size_mib", json_integer(volume->size_mib));
    put(view, "node_id", id_or_null("", &volume->node));
    put(view, "mounts", view_mounts(volume->holders, "sandbox", SANDBOX_PREFIX));
    put(view, "created_at", view_time(volume->created_at_ms));
    put(view, "updated_at", view_time(volume->updated_at_ms));
    return view;
}

json_t *view_sandbox(const struct sandbox_record *sandbox)
{
    json_t *view = json_object();

    put(view, "id", native_id(SANDBOX_PREFIX, sandbox->id.text));
    put(view, "name", text_or_null(sandbox->name));
    put(view, "state", json_string(sandbox_state_name(sandbox->state)));
    put(view, "state_reason", text_or_null(sandbox->reason));
    put(view, "state_message", text_or_null(sandbox->message));
    put(view, "failure_code",
        text_or_null(sandbox->state == SANDBOX_FAILED ? "runtime_failure" : ""));
    put(view, "conditions",
        json_pack("[o, o]", view_condition("ready", sandbox),
                  view_condition("network_ready", sandbox)));
    put(view, "template", text_or_null(sandbox->template));
    put(view, "template_digest", text_or_null(sandbox->template_digest));
    put(view, "runtime", text_or_null(sandbox->vmm));
    put(view, "accel", text_or_null(sandbox->accel));
    put(view, "resources", view_size(&sandbox->requested));
    put(view, "effective_resources", view_size(&sandbox->effective));
    put(view, "metadata", sandbox->metadata ? json_incref(sandbox->metadata) : json_object());
    put_idle(view, sandbox);
    put(view, "node_id", id_or_null("", &sandbox->node));
    put(view, "stored_in", json_string(sandbox->location == LOCATION_NODE ? "node" : "bucket"));
    put(view, "last_stored_at", view_time(sandbox->copied_at_ms));
    put(view, "max_lifetime", view_duration(sandbox->lifetime_ms));
    put(view, "ends_at",
        view_time(sandbox->lifetime_ms ? sandbox->created_at_ms + sandbox->lifetime_ms : 0));
    put(view, "volume_mounts", view_mounts(sandbox->volumes, "volume", ""));
    put(view, "secrets", sandbox->secrets ? json_incref(sandbox->secrets) : json_array());
    put(view, "origin_snapshot_id", id_or_null(SNAPSHOT_PREFIX, &sandbox->origin));
    put(view, "origin_sandbox_id", id_or_null(SANDBOX_PREFIX, &sandbox->origin_sandbox));
    put(view, "snapshot_schedule",
        sandbox->schedule
            ? json_pack("{s:o, s:O}", "interval",
                        view_duration(json_get_integer(sandbox->schedule, "interval_ms", 0)),
                        "keep", json_object_get(sandbox->schedule, "keep"))
            : json_null());
    put(view, "created_at", view_time(sandbox->created_at_ms));
    put(view, "updated_at", view_time(sandbox->updated_at_ms));
    return view;
}

static void put_failure(json_t *view, const struct operation_record *operation)
{
    const struct error *failure = &operation->failure;
    struct native_error meaning = native_classify(failure);

    put(view, "terminal_error_code",
        json_string(meaning.status == 500 ? "operation_failed" : meaning.code));
    put(view, "terminal_error",
        json_pack("{s:O, s:O, s:o, s:s*}", "operation_id", json_object_get(view, "id"), "kind",
                  json_object_get(view, "kind"), "message",
                  json_from_bytes(bytes_of_text(failure->text)), "reason",
                  failure->reason[0] ? failure->reason : NULL));
}

json_t *view_operation_kind(enum operation_kind kind)
{
    switch (kind) {
    case OPERATION_SNAPSHOT:
        return json_string("checkpoint_sandbox");
    case OPERATION_ENABLE_SNAPSHOTS:
        return json_string("enable_sandbox_snapshots");
    case OPERATION_DISABLE_SNAPSHOTS:
        return json_string("disable_sandbox_snapshots");
    case OPERATION_CREATE_VOLUME:
    case OPERATION_DELETE_VOLUME:
        return json_string(operation_kind_name(kind));
    default:
        return json_sprintf("%s_sandbox", operation_kind_name(kind));
    }
}

static json_t *view_result(const struct operation_record *operation)
{
    if (operation_is_on_volume(operation))
        return json_pack("{s:s, s:s}", "type", "volume", "volume_id", operation->volume.text);
    return json_pack(
        "{s:s, s:o, s:s, s:s, s:n, s:o*}", "type", "sandbox", "sandbox_id",
        native_id(SANDBOX_PREFIX, operation->sandbox.text), "state",
        sandbox_state_name(operation->result), "action", operation_kind_name(operation->kind),
        "controller_response", "snapshot_id",
        *operation->snapshot.text ? native_id(SNAPSHOT_PREFIX, operation->snapshot.text) : NULL);
}

json_t *view_operation(const struct operation_record *operation)
{
    const char *action = operation_kind_name(operation->kind);
    const char *state = operation_state_name(operation->state);
    bool on_volume = operation_is_on_volume(operation);
    json_t *view = json_object();

    put(view, "id", native_id(OPERATION_PREFIX, operation->id.text));
    put(view, "kind", view_operation_kind(operation->kind));
    put(view, "state", json_string(state));
    put(view, "target_type", json_string(on_volume ? "volume" : "sandbox"));
    put(view, "target_id", native_id(on_volume ? "" : SANDBOX_PREFIX, operation->target.text));
    put(view, "progress_message", json_sprintf("%s %s", action, state));
    put(view, "terminal_error_code", json_null());
    put(view, "terminal_error", json_null());
    put(view, "result", json_null());
    if (operation->state == OPERATION_SUCCEEDED)
        put(view, "result", view_result(operation));
    else if (operation_has_ended(operation))
        put_failure(view, operation);
    put(view, "created_at", view_time(operation->created_at_ms));
    put(view, "started_at", view_time(operation->started_at_ms));
    put(view, "completed_at", view_time(operation->completed_at_ms));
    put(view, "updated_at", view_time(operation->updated_at_ms));
    return view;
}

json_t *view_handle(const struct operation_record *operation)
{
    return json_pack(
        "{s:o, s:o, s:o*, s:o*}", "operation_id", native_id(OPERATION_PREFIX, operation->id.text),
        "sandbox_id", native_id(SANDBOX_PREFIX, operation->sandbox.text), "snapshot_id",
        *operation->snapshot.text ? native_id(SNAPSHOT_PREFIX, operation->snapshot.text) : NULL,
        "operation", operation_has_ended(operation) ? view_operation(operation) : NULL);
}

json_t *view_command(const struct session_record *session, const struct attach_token *token)
{
    json_t *view = json_object(), *attach = json_object();

    put(attach, "url", json_sprintf("/v1/sessions/" PROCESS_PREFIX "%s/attach", session->id.text));
    put(attach, "events_url",
        json_sprintf("/v1/sessions/" PROCESS_PREFIX "%s/events", session->id.text));
    put(attach, "token", native_id(ATTACH_TOKEN_PREFIX, token->text));
    put(attach, "expires_at", view_time(token->expires_at_ms));
    put(attach, "token_transport",
        json_pack("[s, s, s]", "first_frame", "sec_websocket_protocol", "authorization_header"));

    put(view, "session_id", native_id(PROCESS_PREFIX, session->id.text));
    put(view, "process_id", native_id(PROCESS_PREFIX, session->process.text));
    put(view, "sandbox_id", native_id(SANDBOX_PREFIX, session->sandbox.text));
    put(view, "state", json_string("pending"));
    put(view, "attach", attach);
    put(view, "created_at", view_time(session->created_at_ms));
    put(view, "updated_at", view_time(session->created_at_ms));
    put(view, "expires_at", view_time(session->expires_at_ms));
    return view;
}

static json_t *integer_of(const json_t *object, const char *key)
{
    return json_integer(json_get_integer(object, key, 0));
}

json_t *view_process(const json_t *process)
{
    const json_t *ending = json_object_get(process, "exit");
    const json_t *pty = json_object_get(process, "pty");
    json_t *argv = json_object_get(process, "argv");
    json_t *view = json_object();

    put(view, "process_id", native_id(PROCESS_PREFIX, json_get_text(process, "process", "")));
    put(view, "pid", integer_of(process, "pid"));
    put(view, "command", argv ? json_incref(argv) : json_array());
    put(view, "cwd", text_or_null(json_get_text(process, "cwd", NULL)));
    put(view, "user", text_or_null(json_get_text(process, "user", NULL)));
    put(view, "tag", json_null());
    put(view, "pty", json_boolean(json_is_true(pty) || json_is_object(pty)));
    put(view, "started_at", view_time(json_get_integer(process, "started_at_ms", 0)));
    if (!json_is_object(ending))
        return view;

    put(view, "state", json_string("exited"));
    put(view, "exit_code", integer_of(ending, "code"));
    put(view, "exit_status", json_string(json_get_text(ending, "status", "unknown")));
    if (json_get_integer(ending, "signal", 0))
        put(view, "signal", integer_of(ending, "signal"));
    put(view, "out_of_memory", json_boolean(json_get_flag(ending, "out_of_memory", false)));
    put(view, "ended_at", view_time(json_get_integer(ending, "ended_at_ms", 0)));
    return view;
}

json_t *view_file_entry(const json_t *entry)
{
    json_t *view = json_object();

    put(view, "path", json_string(json_get_text(entry, "path", "")));
    put(view, "name", json_string(json_get_text(entry, "name", "")));
    put(view, "file_type", json_string(json_get_text(entry, "type", "other")));
    put(view, "size_bytes", integer_of(entry, "size"));
    put(view, "mode", integer_of(entry, "mode"));
    put(view, "modified_at", view_time(json_get_integer(entry, "modified_at_ms", 0)));
    put(view, "owner_uid", integer_of(entry, "uid"));
    put(view, "owner_gid", integer_of(entry, "gid"));
    put(view, "symlink_target", text_or_null(json_get_text(entry, "target", NULL)));
    put(view, "link_count", integer_of(entry, "links"));
    return view;
}
