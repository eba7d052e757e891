#include "server/api/native/dialect.h"

#include "lib/base/thread.h"
#include "protocol/api/near_misses.h"
#include "server/api/ingress_fields.h"
#include "server/api/native/attach_token.h"
#include "server/api/native/errors.h"
#include "server/api/native/openapi.h"
#include "server/api/native/routes.h"

#define BODY_LIMIT (2 * MIB)
/* Room for the base64 of the largest write and of the largest batch. */
#define WRITE_BODY_LIMIT (24 * MIB)
#define BATCH_BODY_LIMIT (6 * MIB)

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
    /* The query of a request to the proxy belongs to the guest's server. */
    bool owns_query = !text_equal(request->route->method, "*");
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
    struct named_parts parts = {.body = request->body};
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
    .tables = ROUTE_TABLES(native_server_routes, native_admin_routes, native_node_routes,
                           native_orphan_routes, native_template_routes, native_template_job_routes,
                           native_sandbox_routes, native_monitoring_routes, native_snapshot_routes,
                           native_file_routes, native_diff_routes, native_storage_routes,
                           native_project_routes, native_secret_routes, native_process_routes,
                           native_event_routes, native_attach_routes, native_port_routes),
    .alias = "/api",
    .find_token = find_token,
    .prepare = prepare,
    .report = native_report,
};
