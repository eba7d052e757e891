/* One thread starts the gateway, takes its requests, and starts another when it dies. */
#include "keeper/monitor/network/network.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "keeper/dialler/dialler.h"
#include "keeper/monitor/network/credentials.h"
#include "keeper/monitor/network/launch.h"
#include "lib/base/log.h"
#include "lib/base/program.h"
#include "lib/base/thread.h"
#include "lib/network_log/network_log.h"
#include "lib/network_log/open_requests.h"
#include "lib/policy/rules.h"
#include "protocol/gateway/packets.h"

#define FIRST_RESTART_DELAY_MS 50
#define LAST_RESTART_DELAY_MS 5000
#define LOG_RETRY_MS 1000
/* A gateway needs seven for each connection, and the keeper two. */
#define DESCRIPTORS_WANTED ((rlim_t)16 * GATEWAY_CONNECTION_LIMIT)

struct network {
    struct launch launch;
    struct dialler *dialler;
    struct network_log *network_log;
    struct open_requests *open_requests; /* only the supervisor uses them */
    _Atomic int64_t denied_count;
    pthread_t supervisor;

    pthread_mutex_t lock;
    pthread_cond_t wish_changed;
    bool stopping;
    bool is_held;
    int control;          /* -1 between gateways */
    struct buffer policy; /* as the gateway reads it */
    json_t *settings;
};

static int send_policy_locked(struct network *network)
{
    return packet_send_file(network->control, json_pack("{ss}", "type", "policy"),
                            buffer_bytes(&network->policy));
}

/* The gateway's end of a new control socket, with the policy waiting in it. */
static int open_control(struct network *network, struct error *err)
{
    int ends[2];
    int result = packet_pair(ends);

    if (result < 0)
        return error_set(err, result, "create the gateway's socket");

    auto_fd int gateways_end = ends[1];
    scoped_lock(&network->lock);
    network->control = ends[0];
    result = network->stopping || network->is_held ? -ECANCELED : send_policy_locked(network);
    return result < 0 ? error_set(err, result, "send the policy") : take_fd(&gateways_end);
}

static void send_credentials(struct network *network, const json_t *request, int reply_socket)
{
    pthread_mutex_lock(&network->lock);
    auto_json json_t *settings = json_deep_copy(network->settings);
    pthread_mutex_unlock(&network->lock);

    if (packet_is(request, "sign"))
        credentials_send_leaf(network->launch.dir, settings, json_get_text(request, "host", ""),
                              reply_socket);
    else
        credentials_send_roots(settings, reply_socket);
}

static void take_report(struct network *network, const json_t *entry)
{
    network->denied_count += text_equal(json_get_text(entry, "kind", ""), "connection") &&
                             text_equal(json_get_text(entry, "verdict", ""), "refused");
    network_log_add(network->network_log, entry);
    open_requests_remove(network->open_requests, entry);
}

static int take_request(struct network *network, struct error *err)
{
    auto_json json_t *message = NULL;
    auto_fd int fd = -1;
    int result = packet_receive(network->control, &message, &fd,
                                network_log_flush(network->network_log) ? FOREVER : LOG_RETRY_MS);
    const char *host = json_get_text(message, "host", "");
    const char *why = json_get_text(message, "why", "");
    int port = port_from_json(json_object_get(message, "port"));

    if (result == -ETIMEDOUT)
        return 0;
    if (result < 0)
        return error_say(err, result, "%s", result == -EBADMSG ? "it sent garbage" : "it ended");
    if (packet_is(message, "failed"))
        return error_say(err, EIO, "%s", why);
    if (packet_is(message, "report"))
        take_report(network, message);
    else if (packet_is(message, "begin"))
        open_requests_add(network->open_requests, message);
    else if (packet_is(message, "dial") && fd >= 0)
        dialler_dial(network->dialler, host, port,
                     (enum reading)json_get_integer(message, "reading", READING_NONE),
                     take_fd(&fd));
    else if ((packet_is(message, "sign") || packet_is(message, "roots")) && fd >= 0)
        send_credentials(network, message, fd);
    return 0;
}

/* Returns when the gateway is gone, with the cause in err. */
static void run_gateway(struct network *network, struct error *err)
{
    auto_fd int gateways_end = open_control(network, err);
    pid_t gateway;
    int status = 0;

    if (gateways_end < 0 || launch_gateway(&network->launch, gateways_end, &gateway, err) < 0)
        return;
    close_fd(&gateways_end);
    while (take_request(network, err) == 0)
        continue;
    (void)kill(gateway, SIGKILL);
    while (waitpid(gateway, &status, 0) < 0 && errno == EINTR)
        continue;
    open_requests_cut_all(network->open_requests);
    if (err->code == ECONNRESET && WIFSIGNALED(status))
        (void)error_say(err, ECONNRESET, "it died of signal %d", WTERMSIG(status));
}

/* False if the network is stopping. */
static bool pause_before_restart(struct network *network, int delay_ms, const struct error *cause)
{
    int64_t deadline = deadline_after(delay_ms);

    scoped_lock(&network->lock);
    close_fd(&network->control);
    if (network->is_held)
        deadline = deadline_after(0);
    else if (!network->stopping)
        log_warning("network: starting the gateway again: %s", cause->text);
    while (!network->stopping && condition_wait(&network->wish_changed, &network->lock, deadline))
        continue;
    while (!network->stopping && network->is_held)
        condition_wait(&network->wish_changed, &network->lock, FOREVER);
    return !network->stopping;
}

static void *supervise(void *argument)
{
    struct network *network = argument;
    struct error cause;
    int delay_ms = 0;

    do {
        int64_t started = clock_steady_ms();
        run_gateway(network, &cause);
        if (!delay_ms || clock_steady_ms() - started > LAST_RESTART_DELAY_MS)
            delay_ms = FIRST_RESTART_DELAY_MS;
        else
            delay_ms = (int)min_size((size_t)delay_ms * 2, LAST_RESTART_DELAY_MS);
    } while (pause_before_restart(network, delay_ms, &cause));
    return NULL;
}

static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < DESCRIPTORS_WANTED) {
        limit.rlim_cur = min_size(limit.rlim_max, DESCRIPTORS_WANTED);
        (void)setrlimit(RLIMIT_NOFILE, &limit);
    }
}

/* Finds now whatever would keep every gateway from starting. */
static int prepare_launch(struct launch *launch, int dir, struct error *err)
{
    auto_fd int names = launch_open_names(dir, err);

    if (names < 0)
        return error_pass(err);
    launch->dir = folder_open(dir, ".", err);
    if (launch->dir < 0 || program_find_own("berth-gateway", &launch->program, err) < 0)
        return error_pass(err);
    raise_descriptor_limit();
    return listeners_open(launch->namespaces, &launch->listeners, err);
}

static void network_free(struct network *network)
{
    dialler_free(network->dialler);
    open_requests_free(network->open_requests);
    network_log_free(network->network_log);
    json_decref(network->settings);
    close_fd(&network->launch.listeners.tcp);
    close_fd(&network->launch.listeners.dns);
    close_fd(&network->launch.namespaces.net);
    close_fd(&network->launch.namespaces.user);
    close_fd(&network->launch.dir);
    free(network->launch.program);
    buffer_free(&network->policy);
    pthread_cond_destroy(&network->wish_changed);
    pthread_mutex_destroy(&network->lock);
    free(network);
}

int network_start(int dir, struct namespaces namespaces, struct network **ret, struct error *err)
{
    struct network *network = alloc_zeroed(sizeof(*network));

    network->launch = (struct launch){.dir = -1, .namespaces = namespaces, .listeners = {-1, -1}};
    network->dialler = dialler_new();
    network->network_log = network_log_new(dir);
    network->open_requests = open_requests_new(dir, network->network_log);
    network->control = -1;
    pthread_mutex_init(&network->lock, NULL);
    condition_init(&network->wish_changed);
    buffer_printf(&network->policy, "{}");

    int result = prepare_launch(&network->launch, dir, err);
    if (result == 0 && thread_start(supervise, network, &network->supervisor) < 0)
        result = error_set(err, EAGAIN, "start the network's thread");
    if (result < 0) {
        network_free(network);
        return result;
    }
    *ret = network;
    return 0;
}

int network_set_policy(struct network *network, const json_t *policy, const json_t *settings,
                       struct error *err)
{
    struct access access;

    if (access_load(policy, &access, err) < 0)
        return error_pass(err);

    scoped_lock(&network->lock);
    json_decref(network->settings);
    network->settings = json_deep_copy(settings);
    buffer_free(&network->policy);
    json_append_to(&network->policy, policy);
    /* A gateway that does not take it is replaced by one that starts with it. It goes first, so
     * that a dial which the dialler finds outdated starts afresh under it. */
    if (network->control >= 0 && send_policy_locked(network) < 0)
        (void)shutdown(network->control, SHUT_RDWR);
    dialler_set_policy(network->dialler, access, settings);
    return 0;
}

void network_hold(struct network *network, bool holds)
{
    scoped_lock(&network->lock);

    network->is_held = holds;
    if (holds && network->control >= 0)
        (void)shutdown(network->control, SHUT_RDWR);
    pthread_cond_signal(&network->wish_changed);
}

json_t *network_counters(struct network *network)
{
    json_t *counters = dialler_counters(network->dialler);

    scoped_lock(&network->lock);
    json_object_set_new(counters, "denied_connections", json_integer(network->denied_count));
    json_object_set_new(counters, "gateway_up", json_boolean(network->control >= 0));
    return counters;
}

void network_stop(struct network *network)
{
    if (!network)
        return;
    pthread_mutex_lock(&network->lock);
    network->stopping = true;
    if (network->control >= 0)
        (void)shutdown(network->control, SHUT_RDWR);
    pthread_cond_signal(&network->wish_changed);
    pthread_mutex_unlock(&network->lock);
    pthread_join(network->supervisor, NULL);
    network_free(network);
}
