/* One thread starts the gateway, and another in its place when it dies. The monitor and the dialler
 * share one end of its control socket: the monitor writes policies to it, the dialler reads the
 * gateway's packets from it, and either shuts it down to have the gateway killed. */
#include "keeper/monitor/network/network.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "keeper/monitor/child.h"
#include "keeper/monitor/network/credentials.h"
#include "keeper/monitor/network/launch.h"
#include "lib/base/log.h"
#include "lib/base/program.h"
#include "lib/base/thread.h"
#include "lib/policy/access.h"
#include "protocol/gateway/packets.h"

#define FIRST_RESTART_DELAY_MS 50
#define LAST_RESTART_DELAY_MS 5000
#define EXIT_GRACE_MS 10

struct network {
    struct launch launch;
    struct child *dialler;
    pthread_t supervisor;

    pthread_mutex_t lock; /* never held while waiting for another process */
    pthread_cond_t orders_changed;
    bool stopping;
    bool is_held;
    int control;          /* -1 between gateways */
    struct buffer policy; /* as the gateway reads it */
    bool has_policy;
    struct operator_settings settings;
    struct arena settings_arena;
};

static int send_policy_locked(struct network *network)
{
    return packet_send_file(network->control, &(struct gateway_packet){PACKET_POLICY},
                            buffer_bytes(&network->policy));
}

/* The gateway's end of a new control socket, with the policy waiting in it. */
static int open_control(struct network *network, struct error *err)
{
    int ends[2];
    int result = seqpacket_pair(ends);

    if (result < 0)
        return error_set(err, result, "create the gateway's socket");

    auto_fd int gateways_end = ends[1];
    scoped_lock(&network->lock);
    network->control = ends[0];
    result = network->stopping || network->is_held ? -ECANCELED : send_policy_locked(network);
    return result < 0 ? error_set(err, result, "send the policy") : take_fd(&gateways_end);
}

static struct operator_settings copy_settings(struct network *network, struct arena *arena)
{
    scoped_lock(&network->lock);
    return operator_settings_clone(&network->settings, arena);
}

/* The authority is the one that the node named for this sandbox, whatever the dialler asks. */
static int serve_request(void *context, const struct keeper_request *request, int *ret_fd,
                         struct error *err)
{
    struct network *network = context;
    auto_arena struct arena arena = {0};
    struct operator_settings settings = copy_settings(network, &arena);

    if (request->kind == REQUEST_ROOTS)
        return credentials_read_roots(settings.upstream_ca, ret_fd, err);
    return credentials_sign(network->launch.dir, network->launch.cgroup,
                            settings.authority ? settings.authority : "", request->host, ret_fd,
                            err);
}

static void explain_end(const struct jail *gateway, struct error *ret)
{
    siginfo_t end = {0};

    if (jail_has_exited(gateway, EXIT_GRACE_MS) &&
        waitid(P_PIDFD, gateway->pidfd, &end, WEXITED | WNOHANG | WNOWAIT) == 0 &&
        end.si_code != CLD_EXITED)
        (void)error_say(ret, ECONNRESET, "it died of signal %d", end.si_status);
    else
        (void)error_say(ret, ECONNRESET, "it ended");
}

static bool is_wanted(struct network *network)
{
    scoped_lock(&network->lock);
    return !network->stopping && !network->is_held;
}

/* Returns when the gateway is gone, with the cause in err. Only this thread changes control. */
static void run_gateway(struct network *network, struct error *err)
{
    auto_fd int gateways_end = open_control(network, err);
    struct jail gateway;

    if (gateways_end < 0 ||
        child_send(network->dialler, (struct keeper_command){COMMAND_SERVE_GATEWAY},
                   FD_LIST(network->control), err) < 0 ||
        launch_gateway(&network->launch, gateways_end, &gateway, err) < 0)
        return;
    close_fd(&gateways_end);
    (void)io_wait(network->control, POLLRDHUP, FOREVER);
    if (is_wanted(network))
        explain_end(&gateway, err);
    else
        (void)error_say(err, ECANCELED, "it was ended");
    jail_kill(&gateway);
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
    while (!network->stopping && condition_wait(&network->orders_changed, &network->lock, deadline))
        continue;
    while (!network->stopping && network->is_held)
        condition_wait(&network->orders_changed, &network->lock, FOREVER);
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

/* Finds now whatever would keep every gateway from starting. */
static int prepare_launch(struct launch *launch, int dir, struct error *err)
{
    auto_fd int names = launch_open_names(dir, err);

    if (names < 0)
        return error_pass(err);
    launch->dir = folder_open(dir, ".", err);
    if (launch->dir < 0 || program_find_own("berth-gateway", &launch->program, err) < 0)
        return error_pass(err);
    return listeners_open(launch->namespaces, &launch->listeners, err);
}

static void network_free(struct network *network)
{
    if (network->dialler) {
        child_stop(network->dialler, child_dismiss(network->dialler));
        child_free(network->dialler);
    }
    arena_free(&network->settings_arena);
    close_fd(&network->launch.listeners.tcp);
    close_fd(&network->launch.listeners.dns);
    close_fd(&network->launch.namespaces.net);
    close_fd(&network->launch.namespaces.user);
    close_fd(&network->launch.dir);
    free(network->launch.program);
    buffer_free(&network->policy);
    pthread_cond_destroy(&network->orders_changed);
    pthread_mutex_destroy(&network->lock);
    free(network);
}

int network_start(int dir, struct namespaces namespaces, const struct cgroup_entry *cgroup,
                  struct network **ret, struct error *err)
{
    struct network *network = alloc_zeroed(sizeof(*network));
    struct child_plan dialler = {"berth-dialler", CHILD_DIALLER, dir, cgroup, -1,
                                 serve_request,   network};

    network->launch = (struct launch){
        .dir = -1, .cgroup = cgroup, .namespaces = namespaces, .listeners = {-1, -1}};
    network->control = -1;
    pthread_mutex_init(&network->lock, NULL);
    condition_init(&network->orders_changed);
    sandbox_policy_encode(&(struct sandbox_policy){0}, &network->policy);

    int result = prepare_launch(&network->launch, dir, err);
    if (result == 0)
        result = child_start(&dialler, &network->dialler, err);
    if (result == 0 && thread_start(supervise, network, &network->supervisor) < 0)
        result = error_set(err, EAGAIN, "start the network's thread");
    if (result < 0) {
        network_free(network);
        return result;
    }
    *ret = network;
    return 0;
}

/* True if there was a policy before. */
static bool tell_gateway(struct network *network, const struct vm_policy *given)
{
    scoped_lock(&network->lock);
    bool had_policy = network->has_policy;

    network->has_policy = true;
    arena_free(&network->settings_arena);
    network->settings = operator_settings_clone(given->operator_settings, &network->settings_arena);
    buffer_free(&network->policy);
    sandbox_policy_encode(given->policy, &network->policy);
    /* A gateway that does not take it is replaced by one that starts with it. */
    if (network->control >= 0 && send_policy_locked(network) < 0)
        (void)shutdown(network->control, SHUT_RDWR);
    return had_policy;
}

int network_set_policy(struct network *network, const struct vm_policy *policy, struct error *err)
{
    static const struct operator_settings no_settings;
    struct vm_policy given = {policy->policy,
                              policy->operator_settings ? policy->operator_settings : &no_settings};
    struct keeper_command command = {COMMAND_SET_POLICY};
    auto_access struct access checked = {0};
    auto_buffer struct buffer text = {0};

    if (access_load(given.policy, &checked, err) < 0)
        return error_pass(err);
    vm_policy_encode(&given, &text);
    auto_fd int file = memory_file_new(buffer_bytes(&text));
    if (file < 0)
        return error_set(err, file, "pass on the policy");

    /* The gateway goes first, so that a dial which the dialler finds outdated starts afresh under
     * the new policy. A first policy has no connection to cut, so a create need not wait for it. */
    return tell_gateway(network, &given)
               ? child_call(network->dialler, command, FD_LIST(file), NULL, err)
               : child_send(network->dialler, command, FD_LIST(file), err);
}

void network_hold(struct network *network, bool holds)
{
    scoped_lock(&network->lock);

    network->is_held = holds;
    if (holds && network->control >= 0)
        (void)shutdown(network->control, SHUT_RDWR);
    pthread_cond_signal(&network->orders_changed);
}

int network_count(struct network *network, struct network_counters *ret, struct error *err)
{
    struct keeper_reply reply;
    const struct keeper_result *traffic = &reply.result;

    if (child_call(network->dialler, (struct keeper_command){COMMAND_REPORT_TRAFFIC}, NO_FDS,
                   &reply, err) < 0)
        return error_pass(err);

    scoped_lock(&network->lock);
    *ret = (struct network_counters){traffic->tx_bytes,           traffic->rx_bytes,
                                     traffic->active_connections, traffic->total_connections,
                                     traffic->denied_connections, network->control >= 0};
    return 0;
}

void network_stop(struct network *network)
{
    if (!network)
        return;
    pthread_mutex_lock(&network->lock);
    network->stopping = true;
    if (network->control >= 0)
        (void)shutdown(network->control, SHUT_RDWR);
    pthread_cond_signal(&network->orders_changed);
    pthread_mutex_unlock(&network->lock);
    pthread_join(network->supervisor, NULL);
    network_free(network);
}
