#include "server/api/api.h"

#include <sys/eventfd.h>
#include <sys/resource.h>

#include "lib/base/log.h"
#include "lib/http/server.h"
#include "server/api/active_requests.h"
#include "server/api/audit.h"
#include "server/api/console.h"
#include "server/api/e2b/dialect.h"
#include "server/api/ingress.h"
#include "server/api/native/dialect.h"
#include "server/control/control.h"

#define CONNECTION_LIMIT 8192
/* An attach holds the client's socket, and two to the keeper. */
#define DESCRIPTORS_PER_CONNECTION 4
#define HEAD_TIMEOUT_MS (60 * 1000)
#define SHUTDOWN_GRACE_MS 2000

const struct dialect *const api_dialects[] = {&e2b_dialect, &envd_dialect, &console_dialect,
                                              &native_dialect, NULL};

/* The last dialect gets every path that no other has, and so words the refusal of unknown ones. */
static const struct dialect *dialect_of(const char *path)
{
    const struct dialect *const *dialect = api_dialects;

    while (dialect[1] && !dialect_has_path(*dialect, path))
        dialect++;
    return *dialect;
}

static void handle(void *server, struct http_exchange *exchange)
{
    struct api_request request;

    request_begin(&request, server, exchange);
    if (!ingress_claims(&request))
        router_dispatch(dialect_of(request.path), &request);
    else if (request.port == ENVD_PORT)
        router_dispatch(&envd_dialect, &request);
    else
        ingress_serve(&request, &native_dialect);

    const char *cut_reason = active_requests_remove(&request);
    if (cut_reason)
        audit_record_cut(&request, cut_reason);
    request_end(&request);
}

static void refuse(void *server, struct http_exchange *exchange, int status, const char *why)
{
    const char *reason = status == 503   ? REASON_OVERLOADED
                         : status == 431 ? REASON_HEAD_TOO_LARGE
                         : status == 408 ? REASON_REQUEST_TIMEOUT
                                         : REASON_BAD_REQUEST;
    struct api_request request;
    struct error failure;

    (void)error_refuse(&failure, EINVAL, reason, "%s", why);
    request_begin(&request, server, exchange);
    native_dialect.report(&request, &failure);
    request_end(&request);
}

/* Raises the limit on descriptors as far as it goes, and returns how many connections fit in it. */
static size_t claim_connections(void)
{
    struct rlimit files = {0};

    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return CONNECTION_LIMIT;
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) == 0)
        files.rlim_cur = files.rlim_max;
    return min_size(CONNECTION_LIMIT, files.rlim_cur / DESCRIPTORS_PER_CONNECTION);
}

int api_run(const struct api_options *options, struct error *err)
{
    auto_fd int stop_fd = eventfd(0, EFD_CLOEXEC);
    struct api_server server = {.options = options, .stop_fd = stop_fd};
    struct http_service service = {.context = &server,
                                   .handle = handle,
                                   .refuse = refuse,
                                   .connection_limit = claim_connections(),
                                   .head_timeout_ms = HEAD_TIMEOUT_MS,
                                   .tls = options->tls};

    if (stop_fd < 0)
        return error_set(err, errno, "create the API's stop signal");
    if (control_open(options->control_dir, options->node_socket_dir, options->token,
                     options->config, options->node_connector, &server.control, err) < 0 ||
        active_requests_start(&server, service.connection_limit, err) < 0)
        return error_pass(err);

    int result = http_serve(&service, options->listener, stop_fd, SHUTDOWN_GRACE_MS, err);
    if (result == -EBUSY) {
        /* Threads that still serve requests use control and this stack frame, so neither can be
         * freed. Every accepted request is on disk, so exiting loses nothing. */
        log_warning("exiting at once: %s", err->text);
        _exit(0);
    }
    active_requests_stop(&server);
    e2b_end_builds();
    control_close(server.control);
    return result;
}
