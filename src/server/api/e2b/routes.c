/* The routes of E2B's REST API. */
#include "server/api/e2b/builds.h"
#include "server/api/e2b/dialect.h"
#include "server/api/e2b/logs.h"
#include "server/api/e2b/options.h"
#include "server/api/e2b/sandboxes.h"
#include "server/api/e2b/secrets.h"
#include "server/api/e2b/snapshots.h"
#include "server/api/e2b/templates.h"
#include "server/api/e2b/views.h"
#include "server/api/e2b/volume_content.h"
#include "server/api/e2b/volumes.h"

#define BODY_LIMIT (2 * MIB)
#define SANDBOX "/sandboxes/{sandboxID}"
#define TEMPLATE "/templates/{templateID}"
#define CONTENT "/volumecontent/{volumeID}"

/* The flags of a route. */
enum e2b_needs {
    JSON_BODY = 1,
    OPTIONAL_KEY = 2, /* its handler honours an Idempotency-Key */
};

static const struct route routes[] = {
    {"POST", "/sandboxes", e2b_create, JSON_BODY | OPTIONAL_KEY, .variant = 15},
    {"POST", "/v2/sandboxes", e2b_create, JSON_BODY | OPTIONAL_KEY, .variant = 300},
    {"GET", "/sandboxes", e2b_list, .variant = true, .rights = FOR_SANDBOX},
    {"GET", "/v2/sandboxes", e2b_list, .rights = FOR_SANDBOX},
    {"GET", SANDBOX, e2b_get, .rights = FOR_SANDBOX},
    {"DELETE", SANDBOX, e2b_kill},
    {"POST", SANDBOX "/connect", e2b_connect, JSON_BODY},
    {"POST", "/v2" SANDBOX "/connect", e2b_connect, JSON_BODY},
    {"POST", SANDBOX "/resume", e2b_connect, JSON_BODY},
    {"POST", SANDBOX "/timeout", e2b_set_timeout, JSON_BODY},
    {"POST", SANDBOX "/pause", e2b_pause, JSON_BODY, .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/fork", e2b_fork, JSON_BODY | OPTIONAL_KEY},
    {"POST", SANDBOX "/snapshots", e2b_snapshot, JSON_BODY | OPTIONAL_KEY},
    {"PUT", SANDBOX "/network", e2b_update_network, JSON_BODY},
    {"GET", SANDBOX "/metrics", e2b_metrics, .rights = FOR_SANDBOX},
    {"GET", SANDBOX "/logs", e2b_logs, .rights = FOR_SANDBOX},
    {"GET", "/v2" SANDBOX "/logs", e2b_logs, .variant = true, .rights = FOR_SANDBOX},
    {"GET", "/snapshots", e2b_list_snapshots},

    {"GET", "/templates", e2b_list_templates},
    {"GET", "/templates/aliases/{rest}", e2b_find_alias},
    {"POST", "/templates/tags", e2b_add_tags, JSON_BODY | OPTIONAL_KEY},
    {"DELETE", "/templates/tags", e2b_delete_tags, JSON_BODY},
    {"GET", TEMPLATE "/tags", e2b_list_tags},
    {"POST", "/v3/templates", e2b_request_build, JSON_BODY | OPTIONAL_KEY},
    {"GET", TEMPLATE "/files/{hash}", e2b_offer_upload},
    {"PUT", "/template-files/{buildID}/{hash}", e2b_upload, .access = ACCESS_DERIVED},
    {"POST", "/v2" TEMPLATE "/builds/{buildID}", e2b_start_build, JSON_BODY | OPTIONAL_KEY},
    {"GET", TEMPLATE "/builds/{buildID}/status", e2b_build_status},
    {"DELETE", "/templates/{rest}", e2b_delete_template},

    {"POST", "/secrets", e2b_put_secret, JSON_BODY | OPTIONAL_KEY},
    {"GET", "/secrets", e2b_list_secrets},
    {"GET", "/secrets/{rest}", e2b_get_secret},
    {"POST", "/secrets/{rest}", e2b_put_secret, JSON_BODY, .variant = true},
    {"DELETE", "/secrets/{rest}", e2b_delete_secret},

    {"POST", "/volumes", e2b_create_volume, JSON_BODY},
    {"GET", "/volumes", e2b_list_volumes},
    {"GET", "/volumes/{volumeID}", e2b_get_volume},
    {"DELETE", "/volumes/{volumeID}", e2b_delete_volume},
    {"GET", CONTENT "/file", e2b_volume_content, 0, ACCESS_DERIVED, VOLUME_READ},
    {"PUT", CONTENT "/file", e2b_volume_content, 0, ACCESS_DERIVED, VOLUME_WRITE},
    {"GET", CONTENT "/dir", e2b_volume_content, 0, ACCESS_DERIVED, VOLUME_LIST},
    {"POST", CONTENT "/dir", e2b_volume_content, 0, ACCESS_DERIVED, VOLUME_MKDIR},
    {"GET", CONTENT "/path", e2b_volume_content, 0, ACCESS_DERIVED, VOLUME_STAT},
    {"PATCH", CONTENT "/path", e2b_volume_content, JSON_BODY, ACCESS_DERIVED, VOLUME_CHANGE},
    {"DELETE", CONTENT "/path", e2b_volume_content, 0, ACCESS_DERIVED, VOLUME_REMOVE},
    {NULL},
};

static int find_token(struct api_request *request, struct buffer *storage, const char **ret,
                      struct error *err)
{
    const char *key = http_field(request->http->head, "X-API-Key");

    *ret = key ? key : request_bearer(request);
    return 0;
}

static int check_derived(struct api_request *request, struct error *err)
{
    return request->route->handle == e2b_volume_content ? e2b_check_volume_token(request, err)
                                                        : e2b_check_upload_token(request, err);
}

static int prepare(struct api_request *request, struct error *err)
{
    auto_free char *id = bytes_to_text(request->parameters[0]);

    if (strstr(request->route->pattern, "{sandboxID}") && !uuid_parse_plain(id, &request->sandbox))
        return error_refuse(err, ENOENT, REASON_SANDBOX_NOT_FOUND, "there is no sandbox %.64s", id);
    if (strstr(request->route->pattern, "{volumeID}") && !uuid_parse_plain(id, &request->object))
        return error_refuse(err, ENOENT, REASON_VOLUME_NOT_FOUND, "there is no volume %.64s", id);
    if (request->route->needs & JSON_BODY && request_read_json(request, BODY_LIMIT, true, err) < 0)
        return error_pass(err);
    if (request->route->needs & OPTIONAL_KEY &&
        request_take_optional_key(request, http_field(request->http->head, "Idempotency-Key"),
                                  err) < 0)
        return error_pass(err);
    return e2b_check_options(request->route, &request->http->target, request->body, err);
}

const struct dialect e2b_dialect = {
    .tables = ROUTE_TABLES(routes),
    .find_token = find_token,
    .prepare = prepare,
    .report = e2b_report,
    .check_derived = check_derived,
};
