#include "server/api/ingress_fields.h"
#include "server/api/input.h"
#include "server/api/native/dialect.h"
#include "server/api/native/errors.h"
#include "server/api/native/handlers.h"
#include "server/api/native/ids.h"
#include "server/api/native/near_misses.h"

#define BODY_LIMIT (2 * MIB)
/* Room for the base64 of the largest write and of the largest batch. */
#define WRITE_BODY_LIMIT (24 * MIB)
#define BATCH_BODY_LIMIT (6 * MIB)

#define SANDBOX "/v1/sandboxes/{sandbox_id}"
#define PROCESS SANDBOX "/processes/{process_id}"
#define SNAPSHOT "/v1/snapshots/{snapshot_id}"
#define VOLUME "/v1/volumes/{volume_id}"
#define NODE "/v1/nodes/{node_id}"
#define SESSION "/v1/sessions/{session_id}"

static const struct route routes[] = {
    {"GET", "/healthz", space_health, .access = ACCESS_PUBLIC},
    {"GET", "/readyz", space_readiness, .access = ACCESS_PUBLIC},
    {"GET", "/openapi.json", space_openapi, .access = ACCESS_PUBLIC},
    {"GET", "/openapi-m1.json", space_openapi, .access = ACCESS_PUBLIC},
    {"GET", "/v1/server", space_server_info, .rights = FOR_SANDBOX},
    {"POST", "/v1/server:shutdown", space_shutdown, OPTIONAL_BODY, .rights = FOR_OPERATOR},
    {"POST", "/v1/server:stage_backup", space_stage_backup, .rights = FOR_OPERATOR},
    {"POST", "/v1/server:check", space_check, OPTIONAL_BODY, .rights = FOR_OPERATOR},
    {"GET", "/metrics", space_metrics, .rights = FOR_OPERATOR},
    {"GET", SANDBOX "/system-logs", space_system_logs, .rights = FOR_OPERATOR},
    {"GET", "/v1/nodes", space_list_nodes, .rights = FOR_OPERATOR},
    {"GET", NODE, space_list_nodes, .rights = FOR_OPERATOR},
    {"POST", NODE ":drain", space_drain_node, .variant = true, .rights = FOR_OPERATOR},
    {"POST", NODE ":resume", space_drain_node, .rights = FOR_OPERATOR},
    {"DELETE", NODE, space_forget_node, .rights = FOR_OPERATOR},
    {"GET", "/v1/orphans", space_list_orphans, .rights = FOR_OPERATOR},
    {"POST", "/v1/orphans/{orphan_id}:restore", space_restore_orphan, .rights = FOR_OPERATOR},
    {"DELETE", "/v1/orphans/{orphan_id}", space_delete_orphan, .rights = FOR_OPERATOR},
    {"GET", "/v1/templates", space_list_templates},
    {"GET", "/v1/templates/{name}", space_get_template},
    {"DELETE", "/v1/templates/{name}", space_delete_template},
    {"POST", "/v1/templates:import", space_import, BATCH_BODY},
    {"POST", "/v1/templates:build", space_build},
    {"POST", "/v1/templates:tag", space_tag, BODY},
    {"POST", "/v1/templates:prune", space_prune, .rights = FOR_OPERATOR},
    {"GET", "/v1/layers/{digest}", space_find_layer},
    {"POST", "/v1/layers", space_put_layer},

    {"POST", "/v1/sandboxes", space_create, KEY | BODY},
    {"GET", "/v1/sandboxes", space_list, .rights = FOR_SANDBOX},
    {"GET", SANDBOX, space_get, .rights = FOR_SANDBOX},
    {"DELETE", SANDBOX, space_act, KEY, .variant = OPERATION_DELETE},
    {"POST", SANDBOX ":pause", space_act, KEY, .variant = OPERATION_PAUSE, .rights = FOR_SANDBOX},
    {"POST", SANDBOX ":resume", space_act, KEY, .variant = OPERATION_RESUME, .rights = FOR_SANDBOX},
    {"POST", SANDBOX ":suspend", space_act, KEY, .variant = OPERATION_SUSPEND,
     .rights = FOR_SANDBOX},
    {"POST", SANDBOX ":wake", space_act, KEY | LOOSE_BODY, .variant = OPERATION_WAKE,
     .rights = FOR_SANDBOX},
    {"POST", SANDBOX ":stop", space_act, KEY, .variant = OPERATION_STOP, .rights = FOR_SANDBOX},
    {"POST", SANDBOX ":start", space_act, KEY, .variant = OPERATION_START, .rights = FOR_SANDBOX},
    {"POST", SANDBOX ":kill", space_act, KEY, .variant = OPERATION_KILL},
    {"POST", SANDBOX ":restore", space_act, KEY, .variant = OPERATION_RESTORE},
    {"PATCH", SANDBOX, space_update, KEY | BODY},
    {"POST", SANDBOX ":set_timeout", space_set_timeout, KEY | BODY},
    {"GET", SANDBOX "/network-policy", space_get_policy, .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/network-policy:allow", space_allow, BODY},
    {"GET", "/v1/operations/{operation_id}", space_get_operation, .rights = FOR_SANDBOX},

    {"GET", "/v1/operations/{operation_id}/events", space_operation_events, .rights = FOR_SANDBOX},
    {"GET", SANDBOX "/lifecycle-events", space_lifecycle_events},
    {"GET", "/v1/events", space_state_events},
    {"GET", SANDBOX "/stats", space_stats, .rights = FOR_SANDBOX},
    {"GET", SANDBOX "/metrics-stream", space_metrics_stream, .rights = FOR_SANDBOX},

    {"POST", SANDBOX ":checkpoint", space_checkpoint, KEY | LOOSE_BODY},
    {"POST", SANDBOX ":enable_snapshots", space_enable_snapshots, KEY | LOOSE_BODY},
    {"POST", SANDBOX ":disable_snapshots", space_disable_snapshots, KEY},
    {"POST", SANDBOX ":rollback", space_rollback, KEY | BODY},
    {"POST", SANDBOX ":fork", space_fork, KEY | OPTIONAL_BODY},
    {"GET", SANDBOX "/snapshots", space_list_snapshots},
    {"GET", SANDBOX "/snapshots/{snapshot_id}", space_get_snapshot},
    {"GET", "/v1/snapshots", space_list_snapshots},
    {"GET", SNAPSHOT, space_get_snapshot},
    {"DELETE", SNAPSHOT, space_delete_snapshot, KEY},
    {"POST", SNAPSHOT ":fork", space_fork, KEY | OPTIONAL_BODY},
    {"POST", SNAPSHOT "/files:stat", space_stat, BODY, .rights = ONLY_READS},
    {"POST", SNAPSHOT "/files:list", space_list_files, BODY, .rights = ONLY_READS},
    {"GET", SNAPSHOT "/files/content", space_download, .variant = TRANSFER_CONTENT},
    {"GET", SNAPSHOT "/files/archive", space_download, .variant = TRANSFER_ARCHIVE},
    {"GET", "/v1/tree", space_tree},
    {"GET", "/v1/diff", space_diff},

    {"POST", "/v1/volumes", space_create_volume, KEY | BODY},
    {"GET", "/v1/volumes", space_list_volumes},
    {"GET", VOLUME, space_get_volume},
    {"DELETE", VOLUME, space_delete_volume, KEY},
    {"GET", "/v1/storage", space_storage, .rights = FOR_OPERATOR},
    {"POST", "/v1/storage:collect", space_collect, .rights = FOR_OPERATOR},

    {"GET", "/v1/projects", space_list_projects, .rights = FOR_OPERATOR},
    {"PUT", "/v1/projects/{name}", space_put_project, OPTIONAL_BODY, .rights = FOR_OPERATOR},
    {"DELETE", "/v1/projects/{name}", space_delete_project, .rights = FOR_OPERATOR},
    {"POST", "/v1/tokens", space_create_token, OPTIONAL_BODY, .rights = FOR_OPERATOR},
    {"GET", "/v1/tokens", space_list_tokens, .rights = FOR_OPERATOR},
    {"DELETE", "/v1/tokens/{token_id}", space_revoke_token, .rights = FOR_OPERATOR},

    {"GET", "/v1/secrets", space_list_secrets},
    {"PUT", "/v1/secrets/{name}", space_put_secret, BODY},
    {"DELETE", "/v1/secrets/{name}", space_delete_secret},
    {"GET", SANDBOX "/secrets", space_list_secrets},
    {"PUT", SANDBOX "/secrets/{name}", space_put_secret, BODY},
    {"DELETE", SANDBOX "/secrets/{name}", space_delete_secret},
    {"POST", "/v1/credential-references", space_create_reference, BODY},
    {"DELETE", "/v1/credential-references/{reference_id}", space_delete_reference},
    {"GET", SANDBOX "/network-log", space_network_log, .rights = FOR_SANDBOX},

    {"POST", SANDBOX "/commands", space_create_command, KEY | BODY, .rights = FOR_SANDBOX},
    {"GET", SANDBOX "/processes", space_list_processes, .rights = FOR_SANDBOX},
    {"GET", PROCESS, space_get_process, .rights = FOR_SANDBOX},
    {"POST", PROCESS ":kill", space_kill, .rights = FOR_SANDBOX},
    {"POST", PROCESS ":signal", space_signal, BODY, .rights = FOR_SANDBOX},
    {"POST", PROCESS ":attach", space_create_session, .rights = FOR_SANDBOX},
    {"GET", PROCESS "/events", space_process_events, .rights = FOR_SANDBOX},
    {"GET", SESSION "/events", space_session_events, .access = ACCESS_ATTACH_TOKEN},
    {"GET", SESSION "/attach", space_attach, .access = ACCESS_ATTACH_TOKEN_OR_LATER},

    {"POST", SANDBOX "/port-sessions", space_create_port_session, KEY | BODY,
     .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/protocol-sessions", space_create_port_session, KEY | BODY, .variant = true,
     .rights = FOR_SANDBOX},
    {"GET", SANDBOX "/sessions", space_list_sessions},
    {"GET", SANDBOX "/sessions/{session_id}", space_get_session},
    {"DELETE", SANDBOX "/sessions/{session_id}", space_get_session, .variant = true},
    {"GET", SANDBOX "/ports", space_list_ports},
    {"POST", SANDBOX "/ports/{port}/open", space_set_port, KEY | OPTIONAL_BODY, .variant = true},
    {"POST", SANDBOX "/ports/{port}/close", space_set_port, KEY},
    {"*", SESSION "/proxy", space_proxy, .access = ACCESS_ATTACH_TOKEN},
    {"*", SESSION "/proxy/{rest}", space_proxy, .access = ACCESS_ATTACH_TOKEN},

    {"POST", SANDBOX "/files:stat", space_stat, BODY, .rights = FOR_SANDBOX | ONLY_READS},
    {"POST", SANDBOX "/files:list", space_list_files, BODY, .rights = FOR_SANDBOX | ONLY_READS},
    {"POST", SANDBOX "/files:read", space_read, BODY, .rights = FOR_SANDBOX | ONLY_READS},
    {"POST", SANDBOX "/files:write", space_write, KEY | WRITE_BODY, .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/files:write_batch", space_write_batch, KEY | BATCH_BODY,
     .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/files:mkdir", space_mkdir, KEY | BODY, .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/files:remove", space_remove, KEY | BODY, .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/files:rename", space_rename, KEY | BODY, .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/files:changes_enable", space_watch_changes},
    {"POST", SANDBOX "/files:changes_disable", space_watch_changes},
    {"POST", SANDBOX "/files:modified", space_watch_changes},
    {"PUT", SANDBOX "/files/content", space_upload, .variant = TRANSFER_CONTENT,
     .rights = FOR_SANDBOX},
    {"GET", SANDBOX "/files/content", space_download, .variant = TRANSFER_CONTENT,
     .rights = FOR_SANDBOX},
    {"PUT", SANDBOX "/files/archive", space_upload, .variant = TRANSFER_ARCHIVE,
     .rights = FOR_SANDBOX},
    {"GET", SANDBOX "/files/archive", space_download, .variant = TRANSFER_ARCHIVE,
     .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/workspace", space_exchange_workspace, .rights = FOR_SANDBOX | FOR_READERS},
    {NULL},
};

static bool read_port_session(struct api_request *request, const char *name, struct bytes value)
{
    return text_starts_with(name, "session_id") &&
           (space_parse_id(value, PORT_SESSION_PREFIX, &request->object) ||
            space_parse_id(value, CDP_SESSION_PREFIX, &request->object));
}

static int read_ids(struct api_request *request, struct error *err)
{
    const struct {
        const char *name;
        const char *prefix;
        struct uuid *into;
    } kinds[] = {
        {"sandbox_id", SANDBOX_PREFIX, &request->sandbox},
        {"process_id", PROCESS_PREFIX, &request->object},
        {"session_id", PROCESS_PREFIX, &request->object},
        {"operation_id", OPERATION_PREFIX, &request->object},
        {"snapshot_id", SNAPSHOT_PREFIX, &request->object},
        {"node_id", "", &request->object},
        {"orphan_id", "", &request->object},
        {"volume_id", "", &request->object},
        {"token_id", TOKEN_ID_PREFIX, &request->object},
        {"reference_id", "", &request->object},
    };
    const struct bytes *value = request->parameters;

    for (const char *at = request->route->pattern; (at = strchr(at, '{')); value++) {
        at++;
        for (size_t i = 0; i < COUNT_OF(kinds); i++)
            if (text_starts_with(at, kinds[i].name) && !read_port_session(request, at, *value) &&
                !space_parse_id(*value, kinds[i].prefix, kinds[i].into))
                return bad_value(err, kinds[i].name, "must be %s%sa UUID", kinds[i].prefix,
                                 *kinds[i].prefix ? " and " : "");
    }
    return 0;
}

static int find_token(struct api_request *request, struct buffer *storage, const char **ret,
                      struct error *err)
{
    const struct http_target *target = &request->http->target;
    const char *token = http_field(request->http->head, INGRESS_TOKEN_FIELD);

    token = token ? token : request_bearer(request);
    if (request->route->access == ACCESS_API_TOKEN) {
        *ret = token;
        return 0;
    }
    if (read_ids(request, err) < 0)
        return error_pass(err);
    /* Behind the proxy, the query is the guest's. */
    bool owns_query = request->route->handle != space_proxy;
    if ((owns_query && (http_query(target, "token") || http_query(target, "access_token"))) ||
        strstr(request->http->head->target, ATTACH_TOKEN_PREFIX))
        return bad_value(err, "token",
                         "must not be in the URL, which gets logged; send it as a Bearer token");
    if (!token && space_token_subprotocol(request->http->head, storage))
        token = strstr(buffer_text(storage), ATTACH_TOKEN_PREFIX);
    *ret = token ? space_bare_token(token) : NULL;
    return 0;
}

static int read_body(struct api_request *request, unsigned needs, struct error *err)
{
    size_t limit = needs & WRITE_BODY   ? WRITE_BODY_LIMIT
                   : needs & BATCH_BODY ? BATCH_BODY_LIMIT
                                        : BODY_LIMIT;

    if (needs & LOOSE_BODY)
        return request_read_loose_json(request, limit, err);
    return needs & ~KEY ? request_read_json(request, limit, needs & OPTIONAL_BODY, err) : 0;
}

static int prepare(struct api_request *request, struct error *err)
{
    unsigned needs = request->route->needs;

    if (read_ids(request, err) < 0 || read_body(request, needs, err) < 0 ||
        space_refuse_near_misses(request->route->method, request->route->pattern,
                                 request->http->head, &request->http->target, request->body,
                                 err) < 0)
        return error_pass(err);
    if (needs & KEY)
        return request_take_key(request, http_field(request->http->head, "Idempotency-Key"), err);
    return 0;
}

const struct dialect space_dialect = {
    .routes = routes,
    .alias = "/api",
    .find_token = find_token,
    .prepare = prepare,
    .report = space_report,
};
