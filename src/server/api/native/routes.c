#include "lib/base/thread.h"
#include "protocol/api/near_misses.h"
#include "server/api/ingress_fields.h"
#include "server/api/native/attach_token.h"
#include "server/api/native/dialect.h"
#include "server/api/native/errors.h"
#include "server/api/native/handlers.h"
#include "server/api/native/openapi.h"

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
    {"GET", "/healthz", native_health, .access = ACCESS_PUBLIC},
    {"GET", "/readyz", native_readiness, .access = ACCESS_PUBLIC},
    {"GET", "/openapi.json", native_openapi, .access = ACCESS_PUBLIC},
    {"GET", "/openapi-m1.json", native_openapi, .access = ACCESS_PUBLIC},
    {"GET", "/v1/server", native_server_info, .rights = FOR_SANDBOX},
    {"POST", "/v1/server:shutdown", native_shutdown, OPTIONAL_BODY, .rights = FOR_OPERATOR},
    {"POST", "/v1/server:stage_backup", native_stage_backup, .rights = FOR_OPERATOR},
    {"POST", "/v1/server:check", native_check, OPTIONAL_BODY, .rights = FOR_OPERATOR},
    {"GET", "/metrics", native_metrics, .rights = FOR_OPERATOR},
    {"GET", SANDBOX "/system-logs", native_system_logs, .rights = FOR_OPERATOR},
    {"GET", "/v1/nodes", native_list_nodes, .rights = FOR_OPERATOR},
    {"GET", NODE, native_list_nodes, .rights = FOR_OPERATOR},
    {"POST", NODE ":drain", native_drain_node, .variant = true, .rights = FOR_OPERATOR},
    {"POST", NODE ":resume", native_drain_node, .rights = FOR_OPERATOR},
    {"DELETE", NODE, native_forget_node, .rights = FOR_OPERATOR},
    {"GET", "/v1/orphans", native_list_orphans, .rights = FOR_OPERATOR},
    {"POST", "/v1/orphans/{orphan_id}:restore", native_restore_orphan, .rights = FOR_OPERATOR},
    {"DELETE", "/v1/orphans/{orphan_id}", native_delete_orphan, .rights = FOR_OPERATOR},
    {"GET", "/v1/templates", native_list_templates},
    {"GET", "/v1/templates/{name}", native_get_template},
    {"DELETE", "/v1/templates/{name}", native_delete_template},
    {"POST", "/v1/templates:import", native_import, BATCH_BODY},
    {"POST", "/v1/templates:build", native_build},
    {"POST", "/v1/templates:tag", native_tag, BODY},
    {"POST", "/v1/templates:prune", native_prune, .rights = FOR_OPERATOR},
    {"GET", "/v1/layers/{digest}", native_find_layer},
    {"POST", "/v1/layers", native_put_layer},

    {"POST", "/v1/sandboxes", native_create, KEY | BODY},
    {"GET", "/v1/sandboxes", native_list, .rights = FOR_SANDBOX},
    {"GET", SANDBOX, native_get, .rights = FOR_SANDBOX},
    {"DELETE", SANDBOX, native_act, KEY, .variant = OPERATION_DELETE},
    {"POST", SANDBOX ":pause", native_act, KEY, .variant = OPERATION_PAUSE, .rights = FOR_SANDBOX},
    {"POST", SANDBOX ":resume", native_act, KEY, .variant = OPERATION_RESUME,
     .rights = FOR_SANDBOX},
    {"POST", SANDBOX ":suspend", native_act, KEY, .variant = OPERATION_SUSPEND,
     .rights = FOR_SANDBOX},
    {"POST", SANDBOX ":wake", native_act, KEY | LOOSE_BODY, .variant = OPERATION_WAKE,
     .rights = FOR_SANDBOX},
    {"POST", SANDBOX ":stop", native_act, KEY, .variant = OPERATION_STOP, .rights = FOR_SANDBOX},
    {"POST", SANDBOX ":start", native_act, KEY, .variant = OPERATION_START, .rights = FOR_SANDBOX},
    {"POST", SANDBOX ":kill", native_act, KEY, .variant = OPERATION_KILL},
    {"POST", SANDBOX ":restore", native_act, KEY, .variant = OPERATION_RESTORE},
    {"PATCH", SANDBOX, native_update, KEY | BODY},
    {"POST", SANDBOX ":set_timeout", native_set_timeout, KEY | BODY},
    {"GET", SANDBOX "/network-policy", native_get_policy, .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/network-policy:allow", native_allow, BODY},
    {"GET", "/v1/operations/{operation_id}", native_get_operation, .rights = FOR_SANDBOX},

    {"GET", "/v1/operations/{operation_id}/events", native_operation_events, .rights = FOR_SANDBOX},
    {"GET", SANDBOX "/lifecycle-events", native_lifecycle_events},
    {"GET", "/v1/events", native_state_events},
    {"GET", SANDBOX "/stats", native_stats, .rights = FOR_SANDBOX},
    {"GET", SANDBOX "/metrics-stream", native_metrics_stream, .rights = FOR_SANDBOX},

    {"POST", SANDBOX ":checkpoint", native_checkpoint, KEY | LOOSE_BODY},
    {"POST", SANDBOX ":enable_snapshots", native_enable_snapshots, KEY | LOOSE_BODY},
    {"POST", SANDBOX ":disable_snapshots", native_disable_snapshots, KEY},
    {"POST", SANDBOX ":rollback", native_rollback, KEY | BODY},
    {"POST", SANDBOX ":fork", native_fork, KEY | OPTIONAL_BODY},
    {"GET", SANDBOX "/snapshots", native_list_snapshots},
    {"GET", SANDBOX "/snapshots/{snapshot_id}", native_get_snapshot},
    {"GET", "/v1/snapshots", native_list_snapshots},
    {"GET", SNAPSHOT, native_get_snapshot},
    {"DELETE", SNAPSHOT, native_delete_snapshot, KEY},
    {"POST", SNAPSHOT ":fork", native_fork, KEY | OPTIONAL_BODY},
    {"POST", SNAPSHOT "/files:stat", native_stat, BODY, .rights = ONLY_READS},
    {"POST", SNAPSHOT "/files:list", native_list_files, BODY, .rights = ONLY_READS},
    {"GET", SNAPSHOT "/files/content", native_download, .variant = TRANSFER_CONTENT},
    {"GET", SNAPSHOT "/files/archive", native_download, .variant = TRANSFER_ARCHIVE},
    {"GET", "/v1/tree", native_tree},
    {"GET", "/v1/diff", native_diff},

    {"POST", "/v1/volumes", native_create_volume, KEY | BODY},
    {"GET", "/v1/volumes", native_list_volumes},
    {"GET", VOLUME, native_get_volume},
    {"DELETE", VOLUME, native_delete_volume, KEY},
    {"GET", "/v1/storage", native_storage, .rights = FOR_OPERATOR},
    {"POST", "/v1/storage:collect", native_collect, .rights = FOR_OPERATOR},

    {"GET", "/v1/projects", native_list_projects, .rights = FOR_OPERATOR},
    {"PUT", "/v1/projects/{name}", native_put_project, OPTIONAL_BODY, .rights = FOR_OPERATOR},
    {"DELETE", "/v1/projects/{name}", native_delete_project, .rights = FOR_OPERATOR},
    {"POST", "/v1/tokens", native_create_token, OPTIONAL_BODY, .rights = FOR_OPERATOR},
    {"GET", "/v1/tokens", native_list_tokens, .rights = FOR_OPERATOR},
    {"DELETE", "/v1/tokens/{token_id}", native_revoke_token, .rights = FOR_OPERATOR},

    {"GET", "/v1/secrets", native_list_secrets},
    {"PUT", "/v1/secrets/{name}", native_put_secret, BODY},
    {"DELETE", "/v1/secrets/{name}", native_delete_secret},
    {"GET", SANDBOX "/secrets", native_list_secrets},
    {"PUT", SANDBOX "/secrets/{name}", native_put_secret, BODY},
    {"DELETE", SANDBOX "/secrets/{name}", native_delete_secret},
    {"POST", "/v1/credential-references", native_create_reference, BODY},
    {"DELETE", "/v1/credential-references/{reference_id}", native_delete_reference},
    {"GET", SANDBOX "/network-log", native_network_log, .rights = FOR_SANDBOX},

    {"POST", SANDBOX "/commands", native_create_command, KEY | BODY, .rights = FOR_SANDBOX},
    {"GET", SANDBOX "/processes", native_list_processes, .rights = FOR_SANDBOX},
    {"GET", PROCESS, native_get_process, .rights = FOR_SANDBOX},
    {"POST", PROCESS ":kill", native_kill, .rights = FOR_SANDBOX},
    {"POST", PROCESS ":signal", native_signal, BODY, .rights = FOR_SANDBOX},
    {"POST", PROCESS ":attach", native_create_session, .rights = FOR_SANDBOX},
    {"GET", PROCESS "/events", native_process_events, .rights = FOR_SANDBOX},
    {"GET", SESSION "/events", native_session_events, .access = ACCESS_ATTACH_TOKEN},
    {"GET", SESSION "/attach", native_attach, .access = ACCESS_ATTACH_TOKEN_OR_LATER},

    {"POST", SANDBOX "/port-sessions", native_create_port_session, KEY | BODY,
     .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/protocol-sessions", native_create_port_session, KEY | BODY, .variant = true,
     .rights = FOR_SANDBOX},
    {"GET", SANDBOX "/sessions", native_list_sessions},
    {"GET", SANDBOX "/sessions/{session_id}", native_get_session},
    {"DELETE", SANDBOX "/sessions/{session_id}", native_get_session, .variant = true},
    {"GET", SANDBOX "/ports", native_list_ports},
    {"POST", SANDBOX "/ports/{port}/open", native_set_port, KEY | OPTIONAL_BODY, .variant = true},
    {"POST", SANDBOX "/ports/{port}/close", native_set_port, KEY},
    {"*", SESSION "/proxy", native_proxy, .access = ACCESS_ATTACH_TOKEN},
    {"*", SESSION "/proxy/{rest}", native_proxy, .access = ACCESS_ATTACH_TOKEN},

    {"POST", SANDBOX "/files:stat", native_stat, BODY, .rights = FOR_SANDBOX | ONLY_READS},
    {"POST", SANDBOX "/files:list", native_list_files, BODY, .rights = FOR_SANDBOX | ONLY_READS},
    {"POST", SANDBOX "/files:read", native_read, BODY, .rights = FOR_SANDBOX | ONLY_READS},
    {"POST", SANDBOX "/files:write", native_write, KEY | WRITE_BODY, .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/files:write_batch", native_write_batch, KEY | BATCH_BODY,
     .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/files:mkdir", native_mkdir, KEY | BODY, .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/files:remove", native_remove, KEY | BODY, .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/files:rename", native_rename, KEY | BODY, .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/files:changes_enable", native_watch_changes},
    {"POST", SANDBOX "/files:changes_disable", native_watch_changes},
    {"POST", SANDBOX "/files:modified", native_watch_changes},
    {"PUT", SANDBOX "/files/content", native_upload, .variant = TRANSFER_CONTENT,
     .rights = FOR_SANDBOX},
    {"GET", SANDBOX "/files/content", native_download, .variant = TRANSFER_CONTENT,
     .rights = FOR_SANDBOX},
    {"PUT", SANDBOX "/files/archive", native_upload, .variant = TRANSFER_ARCHIVE,
     .rights = FOR_SANDBOX},
    {"GET", SANDBOX "/files/archive", native_download, .variant = TRANSFER_ARCHIVE,
     .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/workspace", native_exchange_workspace, .rights = FOR_SANDBOX | FOR_READERS},
    {NULL},
};

static bool read_port_session(struct api_request *request, const char *name, struct bytes value)
{
    return text_starts_with(name, "session_id") &&
           (prefixed_id_parse(value, PORT_SESSION_PREFIX, &request->object) ||
            prefixed_id_parse(value, CDP_SESSION_PREFIX, &request->object));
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
                !prefixed_id_parse(*value, kinds[i].prefix, kinds[i].into))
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
    bool owns_query = request->route->handle != native_proxy;
    if ((owns_query && (http_query(target, "token") || http_query(target, "access_token"))) ||
        strstr(request->http->head->target, ATTACH_TOKEN_PREFIX))
        return bad_value(err, "token",
                         "must not be in the URL, which gets logged; send it as a Bearer token");
    if (!token && native_token_subprotocol(request->http->head, storage))
        token = strstr(buffer_text(storage), ATTACH_TOKEN_PREFIX);
    *ret = token ? native_bare_token(token) : NULL;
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

static struct openapi openapi;

static void parse_openapi(void)
{
    openapi = openapi_parse(openapi_document);
}

static int check_spelling(struct api_request *request, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const struct http_head *head = request->http->head;
    struct named_parts parts = {.body = request->body_typed};
    size_t position = 0;

    pthread_once(&once, parse_openapi);
    for (const char *name, *value;
         (name = http_query_next(&request->http->target, &position, &value));)
        LIST_ADD(&request->arena, &parts.parameters, name);
    for (size_t i = 0; i < head->field_count; i++)
        LIST_ADD(&request->arena, &parts.headers, {head->fields[i].name, head->fields[i].value});
    return refuse_near_misses(openapi, request->route->method, request->route->pattern, &parts,
                              err);
}

static int prepare(struct api_request *request, struct error *err)
{
    unsigned needs = request->route->needs;

    if (read_ids(request, err) < 0 || read_body(request, needs, err) < 0 ||
        check_spelling(request, err) < 0)
        return error_pass(err);
    if (needs & KEY)
        return request_take_key(request, http_field(request->http->head, "Idempotency-Key"), err);
    return 0;
}

const struct dialect native_dialect = {
    .routes = routes,
    .alias = "/api",
    .find_token = find_token,
    .prepare = prepare,
    .report = native_report,
};
