/* The forms of control's calls that take JSON trees. Each goes with its last caller. */
#include "lib/policy/secrets.h"
#include "protocol/codec/schema.h"
#include "protocol/guest_calls/diff.h"
#include "server/control/control.h"
#include "server/control/resources/access.h"
#include "server/control/resources/admin.h"
#include "server/control/resources/builds.h"
#include "server/control/resources/commands.h"
#include "server/control/resources/diff.h"
#include "server/control/resources/nodes.h"
#include "server/control/resources/orphans.h"
#include "server/control/resources/permits.h"
#include "server/control/resources/ports.h"
#include "server/control/resources/secrets.h"
#include "server/control/resources/snapshots.h"
#include "server/control/resources/storage.h"
#include "server/control/resources/templates.h"

#define CC struct control *control, const struct caller *caller
#define ERR struct error *err
#define ARENA auto_arena struct arena arena = {0}
#define TRY(call)                                                                                  \
    if ((call) < 0)                                                                                \
    return error_pass(err)
#define FROM(tree, type, value)                                                                    \
    if (tree)                                                                                      \
    TRY(message_from_json(tree, &arena, type##_target(value), err))
#define TO(type, value) message_to_json(type##_message(value))
#define EACH(item, list, ...)                                                                      \
    *ret = json_array();                                                                           \
    FOR_EACH (item, list)                                                                          \
        json_array_append_new(*ret, __VA_ARGS__);                                                  \
    return 0
#define ID(id) (*(id).text ? (id).text : NULL)
#define BIG(number) ((json_int_t)(number))
#define MEND(text) ((text) ? json_from_bytes(bytes_of_text(text)) : NULL)

int control_server_info(struct control *control, json_t **ret, ERR)
{
    static const char *const private[] = {
        "node",     "name",    "clock_ms", "templates", "host",      "host_class", "ample",
        "shortage", "leaving", "boot",     "until_ms",  "heartbeat", "orphans"};
    ARENA;
    struct node_info info = {0};
    TRY(control_server_info_typed(control, &arena, &info, err));
    *ret = TO(node_info, &info);
    for (size_t i = 0; i < COUNT_OF(private); i++)
        (void)json_object_del(*ret, private[i]);
    return json_object_set_new(*ret, "version", json_string(BERTH_VERSION));
}
struct once {
    once_action action;
    void *context;
    struct arena *arena;
    struct opaque result;
};
static int run_once(void *context, ERR)
{
    struct once *once = context;
    auto_json json_t *result = NULL;
    TRY(once->action(once->context, &result, err));
    return message_from_json(result, once->arena, opaque_target(&once->result), err);
}
int control_once(CC, const struct idempotency *idempotency, once_action action, void *context,
                 json_t **ret, ERR)
{
    ARENA;
    struct once once = {action, context, &arena};
    TRY(control_once_typed(control, caller, idempotency, run_once, &once, &arena,
                           opaque_target(&once.result), err));
    *ret = TO(opaque, &once.result);
    return 0;
}
int control_list_nodes(struct control *control, const char *id, json_t **ret, ERR)
{
    ARENA;
    struct node_summary_list list = {0};
    TRY(control_list_nodes_typed(control, id, &arena, &list, err));
    EACH(n, list,
         json_pack("{sI sI sI sI ss so ss sb sI so*}", "sandboxes", BIG(n->holdings.sandboxes),
                   "unsafe", BIG(n->holdings.unsafe), "pinned", BIG(n->holdings.pinned), "volumes",
                   BIG(n->holdings.volumes), "id", n->row.id.text, "name",
                   json_from_bytes(bytes_of_text(n->row.name)), "status",
                   node_status_name(n->row.status), "draining", n->row.draining, "changed_at_ms",
                   BIG(n->row.changed_at_ms), "info", n->info ? TO(node_info, n->info) : NULL));
}
int control_list_orphans(struct control *control, json_t **ret, ERR)
{
    ARENA;
    struct orphan_list list = {0};
    TRY(control_list_orphans_typed(control, &arena, &list, err));
    EACH(o, list,
         json_pack("{ss ss sI ss* ss* ss* ss* so*}", "id", o->id.text, "kind",
                   orphan_kind_name(o->kind), "created_at_ms", BIG(o->created_at_ms), "node",
                   ID(o->node), "sandbox", ID(o->sandbox), "project", o->project, "name", o->name,
                   "size_bytes", o->size_bytes.is_set ? json_integer(o->size_bytes.value) : NULL));
}
int control_list_live(struct control *control, const char *sandbox, json_t **ret, ERR)
{
    ARENA;
    struct sandbox_owner_list list = {0};
    TRY(control_list_live_typed(control, sandbox, &arena, &list, err));
    *ret = json_object();
    FOR_EACH (o, list)
        json_object_set_new(*ret, o->sandbox.text, json_string(o->project));
    return 0;
}
int control_put_project(struct control *control, const char *name, const json_t *quotas, ERR)
{
    ARENA;
    struct quotas typed = {0};
    FROM(quotas, quotas, &typed);
    return control_put_project_typed(control, name, &typed, err);
}
int control_list_projects(struct control *control, json_t **ret, ERR)
{
    ARENA;
    struct project_list list = {0};
    TRY(control_list_projects_typed(control, &arena, &list, err));
    EACH(p, list,
         json_pack("{ss so so}", "name", p->name, "quotas", TO(quotas, &p->quotas), "usage",
                   TO(project_usage, &p->usage)));
}
static json_t *token_tree(const struct api_token *t, const char *secret)
{
    return json_pack("{ss ss ss* ss* sb sI sI ss*}", "id", t->id.text, "project", t->project,
                     "name", t->name, "sandbox", ID(t->sandbox), "read_only", t->read_only,
                     "created_at_ms", BIG(t->created_at_ms), "expires_at_ms", BIG(t->expires_at_ms),
                     "secret", secret);
}
int control_add_token(CC, json_t *token, ERR)
{
    char secret[API_TOKEN_SIZE];
    struct api_token t = {.name = json_get_text(token, "name", NULL),
                          .sandbox = id_of_text(json_get_text(token, "sandbox", "")),
                          .read_only = json_get_flag(token, "read_only", false),
                          .expires_at_ms = json_get_integer(token, "expires_at_ms", 0)};
    TRY(control_add_token_typed(control, caller, &t, secret, err));
    return json_object_update_new(token, token_tree(&t, secret));
}
int control_list_tokens(struct control *control, json_t **ret, ERR)
{
    ARENA;
    struct api_token_list list = {0};
    TRY(control_list_tokens_typed(control, &arena, &list, err));
    EACH(t, list, token_tree(t, NULL));
}
int control_check(struct control *control, bool repairs, json_t **ret, ERR)
{
    ARENA;
    struct node_finding_list list = {0};
    TRY(control_check_typed(control, repairs, &arena, &list, err));
    EACH(f, list, TO(node_finding, f));
}
int control_count_states(struct control *control, json_t **ret, ERR)
{
    int64_t counts[SANDBOX_STATE_COUNT];
    TRY(control_count_states_typed(control, counts, err));
    *ret = json_object();
    for (int i = 0; i < SANDBOX_STATE_COUNT; i++)
        if (counts[i])
            json_object_set_new(*ret, sandbox_state_name(i), json_integer(counts[i]));
    return 0;
}
int control_system_logs(CC, const char *sandbox, json_t **ret, ERR)
{
    ARENA;
    struct sandbox_logs logs = {0};
    TRY(control_system_logs_typed(control, caller, sandbox, &arena, &logs, err));
    *ret = TO(sandbox_logs, &logs);
    return 0;
}
static struct build_record build_of(const json_t *tree, struct arena *arena)
{
    struct build_record b = {id_of_text(json_get_text(tree, "id", "")),
                             "",
                             json_get_text(tree, "name", NULL),
                             json_get_text(tree, "status", NULL),
                             id_of_text(json_get_text(tree, "worker", "")),
                             json_get_text(tree, "failure", NULL)};
    text_set(b.project, sizeof(b.project), json_get_text(tree, "project", ""));
    if (arena)
        (void)message_from_json(json_object_get(tree, "plan"), arena, build_plan_target(&b.plan),
                                &(struct error){0});
    return b;
}
static json_t *build_tree(const struct build_record *b)
{
    return json_pack("{ss ss ss ss ss so* so}", "id", b->id.text, "project", b->project, "name",
                     b->name, "status", b->status, "worker", b->worker.text, "failure",
                     MEND(b->failure), "plan", TO(build_plan, &b->plan));
}
int control_add_build(struct control *control, json_t *build, ERR)
{
    ARENA;
    struct build_record b = build_of(build, &arena);
    TRY(control_add_build_typed(control, &b, err));
    return json_object_update_new(build, build_tree(&b));
}
int control_find_build(struct control *control, const char *project, const char *id,
                       const char *name, json_t **ret, ERR)
{
    ARENA;
    struct build_record b = {0};
    TRY(control_find_build_typed(control, project, id, name, &arena, &b, err));
    *ret = build_tree(&b);
    return 0;
}
int control_add_upload(struct control *control, const char *id, const char *hash, json_t *upload,
                       int64_t byte_limit, ERR)
{
    ARENA;
    struct build_upload typed = {hash};
    FROM(upload, build_files, &typed.files);
    return control_add_upload_typed(control, id, &typed, byte_limit, err);
}
int control_start_build(struct control *control, const char *project, const char *id, json_t **ret,
                        ERR)
{
    ARENA;
    struct build_record b = {0};
    TRY(control_start_build_typed(control, project, id, &arena, &b, err));
    *ret = build_tree(&b);
    return 0;
}
bool control_runs_build(struct control *control, const json_t *build)
{
    struct build_record b = build_of(build, NULL);
    return control_runs_build_typed(control, &b);
}
int control_report_build(struct control *control, const json_t *build, int64_t last_line,
                         const json_t *lines, ERR)
{
    ARENA;
    struct build_record b = build_of(build, &arena);
    struct build_line_list list = {0};
    FROM(lines, build_line_list, &list);
    return control_report_build_typed(control, &b, last_line, list, err);
}
int control_list_build_lines(struct control *control, const char *id, int64_t skipped, size_t limit,
                             json_t **ret, ERR)
{
    ARENA;
    struct build_line_list list = {0};
    TRY(control_list_build_lines_typed(control, id, skipped, limit, &arena, &list, err));
    *ret = TO(build_line_list, &list);
    return 0;
}
static struct rpc rpc_of(const char *call, const json_t *arguments, struct opaque pair[2],
                         struct arena *arena)
{
    pair[0].json = "{}";
    if (arguments)
        (void)message_from_json(arguments, arena, opaque_target(&pair[0]), &(struct error){0});
    return (struct rpc){call_id_of(call), opaque_message(&pair[0]), opaque_target(&pair[1]), arena};
}
int control_stream(CC, const char *sandbox, const char *call, json_t *arguments, json_t **ret, ERR)
{
    ARENA;
    struct opaque pair[2] = {0};
    struct process_read_request read = {0};
    struct rpc rpc = rpc_of(call, arguments, pair, &arena);
    if (rpc.id == CALL_PROCESS_READ) {
        FROM(arguments, process_read_request, &read);
        rpc.request = process_read_request_message(&read);
    }
    int fd = control_stream_typed(control, caller, sandbox, rpc, err);
    if (fd >= 0 && ret)
        *ret = TO(opaque, &pair[1]);
    return fd;
}
int control_call(CC, const char *sandbox, const char *call, json_t *arguments, json_t **ret, ERR)
{
    auto_fd int fd = control_stream(control, caller, sandbox, call, arguments, ret, err);
    return fd < 0 ? fd : 0;
}
int control_disk_stream(CC, struct diff_side side, const char *call, json_t *arguments,
                        json_t **ret, ERR)
{
    ARENA;
    struct opaque pair[2] = {0};
    int fd = control_disk_stream_typed(control, caller, side, rpc_of(call, arguments, pair, &arena),
                                       err);
    if (fd >= 0 && ret)
        *ret = TO(opaque, &pair[1]);
    return fd;
}
int control_send_for_template(CC, const char *call, const json_t *arguments, ERR)
{
    ARENA;
    struct opaque pair[2] = {0};
    auto_json json_t *request = json_copy((json_t *)arguments);
    struct text_list names = {0};
    struct rule_list rules = {0};
    struct sealed_secret_list sealed = {0};
    if (json_object_get(arguments, "secrets")) {
        FROM(json_object_get(arguments, "secrets"), text_list, &names);
        FROM(json_object_get(arguments, "rules"), rule_list, &rules);
        TRY(control_secrets_for_build(control, caller, names, &rules, &arena, &sealed, err));
        json_object_set_new(request, "secrets", TO(sealed_secret_list, &sealed));
        if (rules.items)
            json_object_set_new(request, "rules", TO(rule_list, &rules));
    }
    return control_send_for_template_typed(control, caller, rpc_of(call, request, pair, &arena),
                                           err);
}
int control_create_command(CC, const struct command_request *request,
                           const struct idempotency *idempotency, struct session_record *ret,
                           struct attach_token *ret_token, ERR)
{
    ARENA;
    struct command_request_typed typed = {request->sandbox, .detach = request->detach};
    FROM(request->start, process_spec, &typed.start);
    return control_create_command_typed(control, caller, &typed, idempotency, ret, ret_token, err);
}
int control_list_sessions(CC, const char *sandbox, const struct list_query *query, bool of_ports,
                          json_t **ret, ERR)
{
    ARENA;
    struct uuid_list list = {0};
    TRY(control_list_sessions_typed(control, caller, sandbox, query, of_ports, &arena, &list, err));
    *ret = TO(uuid_list, &list);
    return 0;
}
int control_attach(CC, struct session_record *session, int64_t after, json_t **ret_process, ERR)
{
    ARENA;
    struct process_info info = {0};
    int fd = control_attach_typed(control, caller, session, after, &arena,
                                  ret_process ? &info : NULL, err);
    if (fd >= 0 && ret_process)
        *ret_process = TO(process_info, &info);
    return fd;
}
int control_tree(CC, const char *of, json_t **ret, ERR)
{
    ARENA;
    struct relative_list list = {0};
    TRY(control_tree_typed(control, caller, of, &arena, &list, err));
    EACH(r, list,
         json_pack("{ss ss ss* ss* ss ss* sb sI}", "id", r->id.text, "type",
                   r->is_snapshot ? "snapshot" : "sandbox", "name", r->name, "kind", r->kind,
                   "state", r->state, "parent", ID(r->parent), "deleted", r->deleted,
                   "created_at_ms", BIG(r->created_at_ms)));
}
int control_read_revocations(struct control *control, int64_t *position, json_t *subjects, ERR)
{
    auto_hash_map struct hash_map set = {0};
    int result = control_read_revocations_typed(control, position, &set, err);
    HASH_MAP_FOR_EACH (entry, &set)
        json_object_set_new(subjects, entry->key, json_true());
    return result;
}
bool permit_is_touched(const struct permit *permit, const json_t *subjects)
{
    auto_hash_map struct hash_map set = {0};
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)subjects, key, value)
        (void)hash_map_set(&set, key, NULL);
    return permit_is_touched_typed(permit, &set);
}
static json_t *port_tree(const struct port_record *p)
{
    return json_pack("{si ss ss* sI sI}", "port", p->setting.port, "access", p->setting.access,
                     "host", p->setting.host, "created_at_ms", BIG(p->created_at_ms),
                     "updated_at_ms", BIG(p->updated_at_ms));
}
int control_set_port(CC, const char *sandbox, const struct port_setting *setting, json_t **ret, ERR)
{
    ARENA;
    struct port_record port = {0};
    TRY(control_set_port_typed(control, caller, sandbox, setting, &arena, &port, err));
    if (ret)
        *ret = port_tree(&port);
    return 0;
}
int control_list_ports(CC, const char *sandbox, json_t **ret, ERR)
{
    ARENA;
    struct port_list list = {0};
    TRY(control_list_ports_typed(control, caller, sandbox, &arena, &list, err));
    EACH(p, list, port_tree(p));
}
int control_find_port(struct control *control, const char *sandbox, int port, json_t **ret,
                      struct caller *ret_owner, ERR)
{
    ARENA;
    struct port_record found = {0};
    TRY(control_find_port_typed(control, sandbox, port, &arena, &found.setting, ret_owner, err));
    *ret = found.setting.access ? port_tree(&found) : NULL;
    return 0;
}
static int settings_of(json_t *env, json_t *rules, json_t *policy, json_t *metadata, json_t *idle,
                       json_t *volumes, json_t *secrets, int64_t lifetime_ms, struct arena *arena,
                       struct inherited_settings *ret, ERR)
{
    auto_json json_t *tree =
        json_pack("{sO* sO* sO* sO* sO* sO* sO* sI}", "env", env, "rules", rules, "policy", policy,
                  "metadata", metadata, "idle", idle, "volumes", volumes, "secrets", secrets,
                  "lifetime", BIG(lifetime_ms));
    return message_from_json(tree, arena, inherited_settings_target(ret), err);
}
int control_create(CC, const struct sandbox_request *r, const struct idempotency *idempotency,
                   int wait_ms, struct operation_record *ret, ERR)
{
    ARENA;
    struct inherited_settings s = {0};
    TRY(settings_of(r->env, r->rules, r->policy, r->metadata, r->idle, r->volumes, r->secrets,
                    r->lifetime_ms, &arena, &s, err));
    return control_create_typed(
        control, caller,
        &(struct sandbox_request_typed){r->template, r->name, r->size, s.env, s.rules, s.settings,
                                        r->ports, r->room_wait_ms, r->needs_unique_name},
        idempotency, wait_ms, ret, err);
}
int control_update(CC, const struct update_request *r, const struct idempotency *idempotency,
                   int wait_ms, struct operation_record *ret, ERR)
{
    ARENA;
    struct inherited_settings s = {0};
    TRY(settings_of(NULL, r->rules, r->policy, r->metadata, r->idle, NULL, NULL, 0, &arena, &s,
                    err));
    return control_update_typed(
        control, caller,
        &(struct update_request_typed){
            r->sandbox, {s.settings, r->sets_policy, s.rules}, r->expected_tag},
        idempotency, wait_ms, ret, err);
}
int control_fork(CC, const struct fork_request *r, const struct idempotency *idempotency,
                 int wait_ms, struct fork_result *ret, ERR)
{
    ARENA;
    struct inherited_settings s = {0};
    struct port_list ports = {0};
    json_t *p;
    size_t i;
    TRY(settings_of(r->env, r->rules, r->policy, r->metadata, r->idle, NULL, NULL, r->lifetime_ms,
                    &arena, &s, err));
    json_array_foreach (r->ports, i, p)
        LIST_ADD(&arena, &ports,
                 {{(int)json_get_integer(p, "port", 0), json_get_text(p, "access", "private"),
                   json_get_text(p, "host", NULL)}});
    return control_fork_typed(control, caller,
                              &(struct fork_request_typed){r->sandbox, r->snapshot, r->count,
                                                           r->name, s.env, s.settings,
                                                           r->sets_policy, s.rules, ports,
                                                           r->room_wait_ms, r->needs_unique_name},
                              idempotency, wait_ms, ret, err);
}
char *policy_tag(const json_t *policy)
{
    ARENA;
    struct opaque typed = {0};
    if (policy)
        (void)message_from_json(policy, &arena, opaque_target(&typed), &(struct error){0});
    return text_copy(policy_tag_typed(typed, &arena));
}
int control_stats(CC, const char *sandbox, json_t **ret, ERR)
{
    struct sandbox_stats stats = {0};
    TRY(control_stats_typed(control, caller, sandbox, &stats, err));
    *ret = TO(sandbox_stats, &stats);
    return 0;
}
static int events_tree(struct operation_event_list list, json_t **ret)
{
    EACH(e, list,
         json_pack("{sI ss ss ss ss* sI}", "sequence", BIG(e->sequence), "operation",
                   e->operation.text, "kind", operation_kind_name(e->kind), "type", e->type,
                   "state", e->state, "created_at_ms", BIG(e->created_at_ms)));
}
int control_operation_events(CC, const char *id, int64_t after, int wait_ms, json_t **ret, ERR)
{
    ARENA;
    struct operation_event_list list = {0};
    TRY(control_operation_events_typed(control, caller, id, after, wait_ms, &arena, &list, err));
    return events_tree(list, ret);
}
int control_lifecycle_events(CC, const char *sandbox, int64_t after, int wait_ms, json_t **ret, ERR)
{
    ARENA;
    struct operation_event_list list = {0};
    TRY(control_lifecycle_events_typed(control, caller, sandbox, after, wait_ms, &arena, &list,
                                       err));
    return events_tree(list, ret);
}
int control_state_changes(CC, const char *sandbox, int64_t after, size_t limit, json_t **ret, ERR)
{
    ARENA;
    struct state_change_list list = {0};
    TRY(control_state_changes_typed(control, caller, sandbox, after, limit, &arena, &list, err));
    EACH(c, list,
         json_pack("{sI ss ss* ss ss so* sI}", "sequence", BIG(c->sequence), "sandbox",
                   c->sandbox.text, "name", c->name, "state", sandbox_state_name(c->state),
                   "reason", c->reason, "message", MEND(c->message), "created_at_ms",
                   BIG(c->created_at_ms)));
}
static int secret_of(const json_t *tree, struct arena *arena, struct secret_input *ret, ERR)
{
    struct secret_description *description = &ret->spec.description;
    TRY(message_from_json(tree, arena, secret_input_target(ret), err));
    description->name = json_get_text(tree, "name", "");
    description->expires_at_ms = json_get_integer(tree, "expires_at_ms", 0);
    if (!json_object_get(tree, "e2b"))
        return 0;
    struct secret_e2b_details *details = ARENA_NEW(arena, struct secret_e2b_details);
    description->e2b = details;
    return message_from_json(json_object_get(tree, "e2b"), arena,
                             secret_e2b_details_target(details), err);
}
int control_put_secret(CC, const char *sandbox, const json_t *secret, json_t **ret_description, ERR)
{
    ARENA;
    struct secret_input input = {0};
    struct secret_description made = {0};
    TRY(secret_of(secret, &arena, &input, err));
    TRY(control_put_secret_typed(control, caller, sandbox, &input.spec, &arena, &made, err));
    *ret_description = TO(secret_description, &made);
    return 0;
}
int control_seal(CC, const json_t *secret, json_t **ret, ERR)
{
    ARENA;
    struct secret_input input = {0};
    const char *sealed = NULL;
    TRY(secret_of(secret, &arena, &input, err));
    TRY(control_seal_typed(control, caller, &input.spec, &arena, &sealed, err));
    *ret = json_pack("{ss}", "sealed", sealed);
    return 0;
}
int control_list_secrets(CC, const char *sandbox, json_t **ret, ERR)
{
    ARENA;
    struct secret_description_list list = {0};
    TRY(control_list_secrets_typed(control, caller, sandbox, &arena, &list, err));
    EACH(d, list, TO(secret_description, d));
}
int control_network_log(CC, const char *sandbox, int64_t after, size_t limit, json_t **ret, ERR)
{
    ARENA;
    struct network_entry_list list = {0};
    TRY(control_network_log_typed(control, caller, sandbox, after, limit, &arena, &list, err));
    EACH(e, list, TO(network_entry, e));
}
int control_storage(CC, json_t **ret, ERR)
{
    ARENA;
    struct storage_summary summary = {0};
    TRY(control_storage_typed(control, caller, &arena, &summary, err));
    *ret = json_pack("{so s[]}", "filesystem", TO(node_filesystem, &summary.filesystem), "items");
    FOR_EACH (item, summary.items) {
        json_t *tree = TO(node_storage_item, &item->usage);
        json_object_update_new(
            tree, json_pack("{ss* ss*}", "name", item->name, "node_id", ID(item->node)));
        json_array_append_new(json_object_get(*ret, "items"), tree);
    }
    return 0;
}
int control_collect(struct control *control, json_t **ret, ERR)
{
    int64_t freed;
    TRY(control_collect_typed(control, &freed, err));
    *ret = json_pack("{sI}", "freed_bytes", BIG(freed));
    return 0;
}
int control_clear_cache(struct control *control, json_t **ret, ERR)
{
    int64_t freed;
    TRY(control_clear_cache_typed(control, &freed, err));
    *ret = json_pack("{sI}", "freed_bytes", BIG(freed));
    return 0;
}
int control_list_templates(CC, json_t **ret, ERR)
{
    ARENA;
    struct template_list list = {0};
    TRY(control_list_templates_typed(control, caller, &arena, &list, err));
    EACH(t, list, TO(template, t));
}
int control_find_template(CC, const char *reference, json_t **ret, ERR)
{
    ARENA;
    struct template found = {0};
    TRY(control_find_template_typed(control, caller, reference, &arena, &found, err));
    *ret = TO(template, &found);
    return 0;
}
json_t *idle_from_timeout(int64_t timeout_ms, bool deletes)
{
    ARENA;
    struct idle_policy idle = idle_policy_of_timeout(&arena, timeout_ms, deletes);
    return TO(idle_policy, &idle);
}
json_t *idle_from_lease(int64_t length_ms, enum operation_kind action, bool wakes_on_access)
{
    struct idle_policy idle = idle_policy_of_time_limit(length_ms, action, wakes_on_access);
    return TO(idle_policy, &idle);
}
bool idle_deletes(const json_t *idle)
{
    ARENA;
    struct idle_policy typed = {0};
    return message_from_json(idle, &arena, idle_policy_target(&typed), &(struct error){0}) == 0 &&
           idle_policy_deletes(&typed);
}
int control_set_lease(CC, const char *sandbox, int64_t length_ms, bool only_extends, ERR)
{
    return control_set_time_limit(control, caller, sandbox, length_ms, only_extends, err);
}
