#include "server/api/e2b/options.h"

#include "protocol/e2b/options.h"
#include "server/api/e2b/builds.h"
#include "server/api/e2b/logs.h"
#include "server/api/e2b/sandboxes.h"
#include "server/api/e2b/secrets.h"
#include "server/api/e2b/snapshots.h"
#include "server/api/e2b/templates.h"
#include "server/api/e2b/views.h"
#include "server/api/e2b/volume_content.h"
#include "server/api/e2b/volumes.h"

#define EGRESS(prefix) " " prefix "allowOut " prefix "denyOut " prefix "rules.*.transform.headers "
#define PAGING " ?limit ?nextToken "

/* protocol/e2b/options.h has the syntax. An option with =VALUE is one that berth does not have, but
 * it behaves as that value says anyway. */
static const struct {
    e2b_handler *handle;
    const char *options;
} honoured[] = {
    /* E2B ignores secure too, as tokens are always needed. The SDKs act on mcp themselves. */
    {e2b_create,
     " templateID timeout cpuCount memoryMB autoPause autoPauseMemory autoResume.enabled secure mcp"
     " metadata envVars volumeMounts.name volumeMounts.path allow_internet_access"
     " network.allowPublicTraffic network.maskRequestHost"
     " network.exposeLocalhostPorts=true" EGRESS("network.")},
    {e2b_update_network, " allow_internet_access" EGRESS("")},
    {e2b_list, " ?metadata ?state ?order ?startedAfter ?template" PAGING},
    {e2b_connect, " timeout memory autoPause "},
    {e2b_set_timeout, " timeout "},
    {e2b_pause, " memory requireHealthyGuest=false "},
    {e2b_fork, " timeout count "},
    {e2b_snapshot, " name memory=true "},
    {e2b_metrics, " ?start ?end "},
    {e2b_logs, " ?start ?cursor ?limit ?direction ?level ?search "},
    {e2b_list_snapshots, " ?sandboxID ?name" PAGING},
    {e2b_add_tags, " target tags "},
    {e2b_delete_tags, " name tags "},
    {e2b_request_build, " name alias tags cpuCount memoryMB minFreeDiskMb=0 "},
    {e2b_upload, " ?signature "},
    /* The last three are for the SDKs' own packing of files, though they send them along. */
    {e2b_start_build, " fromImage fromTemplate fromImageRegistry force startCmd readyCmd steps.type"
                      " steps.args steps.filesHash steps.force steps.forceUpload"
                      " steps.resolveSymlinks steps.gzip "},
    /* Every line has the level info. */
    {e2b_build_status, " ?logsOffset ?limit ?level=debug ?level=info "},
    {e2b_put_secret, " name value metadata randomizedPlaceholder=false "},
    {e2b_get_secret, " ?includePlaceholder "},
    {e2b_list_secrets, PAGING},
    {e2b_create_volume, " name "},
    {e2b_volume_content, " ?path ?depth ?force ?uid ?gid ?mode uid gid mode "},
};

int e2b_check_options(const struct route *route, const struct http_target *target,
                      struct client_body body, struct error *err)
{
    const char *options = "";
    size_t position = 0;

    for (size_t i = 0; i < COUNT_OF(honoured); i++) {
        if (honoured[i].handle == route->handle)
            options = honoured[i].options;
    }
    for (const char *name, *value; (name = http_query_next(target, &position, &value));) {
        if (*value && e2b_check_query_option(options, name, value, err) < 0)
            return error_pass(err);
    }
    return e2b_check_body_options(options, body, err);
}
