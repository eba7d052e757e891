/* The supervisor has one thread and parses nothing. It holds both listeners, so connections wait
 * for a child that is restarting and are not refused. */
#include "server/server.h"

#include <openssl/ssl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "api/api.h"
#include "base/log.h"
#include "base/unix_socket.h"
#include "bucket/bucket.h"
#include "cluster/dialler.h"
#include "cluster/gate.h"
#include "cluster/keys.h"
#include "cluster/trust.h"
#include "config/btrfs.h"
#include "config/home.h"
#include "node/node.h"
#include "server/listener.h"
#include "server/privilege.h"
#include "vmm/vmm.h"

/* A child that dies sooner than this after its start waits longer each time. */
#define STEADY_MS 2000
#define FIRST_DELAY_MS 50
#define LONGEST_DELAY_MS 5000
#define DEFAULT_NODE_LISTEN "127.0.0.1:7421"
#define PEM_LIMIT (4 * MIB)
#define DESCRIPTOR_LIMIT (1 << 20)

struct server;

struct child {
    const char *name;
    int (*run)(struct server *server, struct error *err);
    pid_t pid;  /* 0 while it is not running */
    int report; /* a pipe that carries its error, if it returns one */
    int starts;
    int delay_ms;
    int64_t started_at;
    int64_t restart_at; /* a deadline; FOREVER if no restart is due */
};

struct server {
    const struct config *config;
    char *token;
    char *url;
    pid_t pid;
    sigset_t first_mask;
    int home, control_dir, socket_dir;
    int claim, announcement;
    int listener, node_listener;
    int signals;
    int ready[2];             /* the node writes a byte once it serves */
    struct child node, front; /* the API, or a cluster node's gate */
    bool is_cluster_node;
    bool stopping;
};

/* Call it after any change of user, which undoes it. */
static void die_with_supervisor(const struct server *server)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != server->pid)
        _exit(1);
}

static void prepare_cgroups(void)
{
    struct error err;

    if (vmm_prepare_host(&err) < 0)
        log_warning("%s", err.text);
}

static int run_node(struct server *server, struct error *err)
{
    close_fd(&server->listener);
    close_fd(&server->control_dir);
    close_fd(&server->socket_dir);
    die_with_supervisor(server);
    if (server->config->cgroup) {
        if (vmm_move_to_cgroup(server->config->cgroup, err) < 0)
            return error_pass(err);
        prepare_cgroups();
    }
    return node_run(server->home, server->config, server->is_cluster_node, server->node_listener,
                    server->ready[1], err);
}

/* While the process may still read them. */
static int load_tls(const struct config *config, SSL_CTX **ret, struct error *err)
{
    auto_buffer struct buffer chain = {0};
    auto_buffer struct buffer key = {0};

    if (!config->tls_certificate != !config->tls_key)
        return error_say(err, EINVAL, "give both tls-cert and tls-key, or neither");
    if (!config->tls_key)
        return 0;
    if (file_read(AT_FDCWD, config->tls_certificate, PEM_LIMIT, &chain, err) < 0 ||
        file_read(AT_FDCWD, config->tls_key, PEM_LIMIT, &key, err) < 0)
        return error_pass(err);
    return tls_context_new(bytes_of_text(buffer_text(&chain)), bytes_of_text(buffer_text(&key)),
                           ret, err);
}

static int load_dialler(const struct config *config, struct node_dialler **ret, struct error *err)
{
    auto_cluster_keys struct cluster_keys keys = {0};

    if (!config->database != !json_array_size(config->nodes))
        return error_say(err, EINVAL, "a replica of a cluster needs both database and node");
    if (!config->database)
        return 0;
    if (cluster_keys_read(config, &keys, err) < 0)
        return error_pass(err);
    return node_dialler_new(buffer_bytes(&keys.ca), buffer_bytes(&keys.chain),
                            buffer_bytes(&keys.key), ret, err);
}

static int run_api(struct server *server, struct error *err)
{
    const char *ca_file = server->config->upstream_ca;
    auto_buffer struct buffer upstream_ca = {0};
    struct api_options options = {.listener = server->listener,
                                  .control_dir = server->control_dir,
                                  .node_socket_dir = server->socket_dir,
                                  .token = server->token,
                                  .config = server->config};

    if (server->config->bucket)
        bucket_forget_environment();
    close_fd(&server->home);
    close_fd(&server->node_listener);
    close_fd(&server->ready[1]);
    if (load_tls(server->config, &options.tls, err) < 0 ||
        load_dialler(server->config, &options.dialler, err) < 0 ||
        (ca_file && file_read(AT_FDCWD, ca_file, PEM_LIMIT, &upstream_ca, err) < 0) ||
        privilege_drop(err) < 0)
        return error_pass(err);
    options.upstream_ca = buffer_text(&upstream_ca);
    die_with_supervisor(server);

    int result = api_run(&options, err);
    SSL_CTX_free(options.tls);
    return result;
}

static int load_trust(const struct config *config, SSL_CTX **ret, struct error *err)
{
    auto_cluster_keys struct cluster_keys keys = {0};

    if (cluster_keys_read(config, &keys, err) < 0)
        return error_pass(err);
    return trust_new(ROLE_NODE, buffer_bytes(&keys.ca), buffer_bytes(&keys.chain),
                     buffer_bytes(&keys.key), ret, err);
}

static int run_gate(struct server *server, struct error *err)
{
    SSL_CTX *context = NULL;

    if (server->config->bucket)
        bucket_forget_environment();
    close_fd(&server->home);
    close_fd(&server->node_listener);
    close_fd(&server->ready[1]);
    if (load_trust(server->config, &context, err) < 0 || privilege_drop(err) < 0)
        return error_pass(err);
    die_with_supervisor(server);
    gate_run(server->listener, server->socket_dir, context);
}

/* Keeps the claim on the home, so that the next server waits until this child is gone too. */
__attribute__((noreturn)) static void become_child(struct server *server, struct child *child,
                                                   int report)
{
    char name[16];
    struct error err = {0};

    (void)snprintf(name, sizeof(name), "berth-%s", child->name);
    (void)prctl(PR_SET_NAME, name);
    log_set_name(child->name);
    close_fd(&server->announcement);
    close_fd(&server->signals);
    close_fd(&server->ready[0]);
    close_fd(&server->node.report);
    close_fd(&server->front.report);
    (void)sigprocmask(SIG_SETMASK, &server->first_mask, NULL);

    if (child->run(server, &err) == 0)
        exit(0);
    if (io_write_all(report, bytes_of(&err, sizeof(err)), 0) < 0)
        log_error("%s", err.text);
    _exit(1);
}

static int child_start(struct server *server, struct child *child, struct error *err)
{
    int ends[2];

    child->started_at = clock_steady_ms();
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_set(err, errno, "start the %s", child->name);

    auto_fd int writing = ends[1];
    close_fd(&child->report);
    child->report = ends[0];
    (void)fflush(NULL);
    pid_t pid = fork();
    if (pid < 0)
        return error_set(err, errno, "start the %s", child->name);
    if (pid == 0)
        become_child(server, child, writing);
    child->pid = pid;
    child->starts++;
    child->restart_at = FOREVER;
    return 0;
}

/* Both are built to be killed at any instant, and no sandbox depends on either. */
static void child_stop(struct child *child)
{
    if (child->pid && kill(child->pid, SIGKILL) == 0)
        (void)waitpid(child->pid, NULL, 0);
    close_fd(&child->report);
}

static void child_restart_later(struct child *child, const struct error *cause)
{
    if (clock_steady_ms() - child->started_at >= STEADY_MS)
        child->delay_ms = 0;
    else
        child->delay_ms = (int)min_size(2 * child->delay_ms + FIRST_DELAY_MS, LONGEST_DELAY_MS);
    child->restart_at = deadline_after(child->delay_ms);
    log_warning("restarting the %s: %s", child->name, cause->text);
}

/* True if the child gave an error of its own, as opposed to crashing. */
static bool child_explain(const struct child *child, int status, struct error *ret)
{
    if (read(child->report, ret, sizeof(*ret)) == sizeof(*ret)) {
        ret->reason[sizeof(ret->reason) - 1] = '\0';
        ret->text[sizeof(ret->text) - 1] = '\0';
        return true;
    }
    if (WIFSIGNALED(status))
        (void)error_say(ret, EIO, "the %s died of signal %d", child->name, WTERMSIG(status));
    else
        (void)error_say(ret, EIO, "the %s exited with code %d", child->name, WEXITSTATUS(status));
    return false;
}

/* A child that cannot start the first time ends the server; after that it is tried for ever. */
static int child_ended(struct server *server, struct child *child, int status, struct error *err)
{
    child->pid = 0;
    if (child == &server->front && status == 0) {
        server->stopping = true;
        return 0;
    }

    bool refused = child_explain(child, status, err);
    if (server->announcement < 0 || (refused && child->starts == 1))
        return error_pass(err);
    child_restart_later(child, err);
    return 0;
}

static int handle_signals(struct server *server, struct error *err)
{
    struct signalfd_siginfo info;
    int status;

    while (read(server->signals, &info, sizeof(info)) == sizeof(info))
        server->stopping |= info.ssi_signo != SIGCHLD;
    /* As PID 1 of a container, the server also inherits keepers. */
    for (pid_t pid; !server->stopping && (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        struct child *child = pid == server->node.pid ? &server->node : &server->front;

        if (pid == child->pid && child_ended(server, child, status, err) < 0)
            return error_pass(err);
    }
    return 0;
}

/* The protocol of sd_notify(3). A leading @ stands for the abstract namespace. */
static void tell_systemd_ready(void)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (!path || strlen(path) >= sizeof(address.sun_path))
        return;
    text_set(address.sun_path, sizeof(address.sun_path), path);
    if (*path == '@')
        address.sun_path[0] = '\0';
    auto_fd int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    (void)sendto(fd, "READY=1", strlen("READY=1"), 0, (struct sockaddr *)&address,
                 offsetof(struct sockaddr_un, sun_path) + strlen(path));
}

static int open_front(struct server *server, struct error *err)
{
    if (child_start(server, &server->front, err) < 0)
        return error_pass(err);
    server->announcement = home_announce(server->home, server->url, err);
    if (server->announcement < 0)
        return error_pass(err);
    printf("%s\n", server->url + (server->is_cluster_node ? strlen(NODE_URL_PREFIX) : 0));
    (void)fflush(stdout);
    tell_systemd_ready();
    return 0;
}

static int handle_node_ready(struct server *server, struct error *err)
{
    char byte;

    return read(server->ready[0], &byte, 1) == 1 && server->announcement < 0
               ? open_front(server, err)
               : 0;
}

/* Returns how long it is until the next restart. */
static int restart_what_is_due(struct server *server)
{
    struct child *children[] = {&server->node, &server->front};
    int timeout_ms = FOREVER;
    struct error err;

    for (size_t i = 0; i < COUNT_OF(children); i++) {
        if (deadline_left(children[i]->restart_at) == 0 &&
            child_start(server, children[i], &err) < 0)
            child_restart_later(children[i], &err);

        int left = deadline_left(children[i]->restart_at);
        if (left >= 0 && (timeout_ms == FOREVER || left < timeout_ms))
            timeout_ms = left;
    }
    return timeout_ms;
}

static int supervise(struct server *server, struct error *err)
{
    bool is_replica = server->config->database && !server->is_cluster_node;

    if (!server->config->cgroup && !is_replica)
        prepare_cgroups();
    if ((is_replica ? open_front(server, err) : child_start(server, &server->node, err)) < 0)
        return error_pass(err);
    while (!server->stopping) {
        struct pollfd watched[] = {{server->signals, POLLIN}, {server->ready[0], POLLIN}};

        if (poll(watched, COUNT_OF(watched), restart_what_is_due(server)) < 0 && errno != EINTR)
            return error_set(err, errno, "wait for the server's children");
        if (handle_signals(server, err) < 0 ||
            (!server->stopping && handle_node_ready(server, err) < 0))
            return error_pass(err);
    }
    return 0;
}

static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = min_size(limit.rlim_max, DESCRIPTOR_LIMIT);
        (void)setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static int watch_children(struct server *server, struct error *err)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    (void)signal(SIGCHLD, SIG_DFL);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)sigprocmask(SIG_BLOCK, &signals, NULL);
    server->signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (server->signals < 0 || pipe2(server->ready, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_set(err, errno, "watch the server's children");
    return 0;
}

static int open_for_api(struct server *server, struct error *err)
{
    int home = server->home;

    if (home_token(home, &server->token, err) < 0)
        return error_pass(err);
    server->listener =
        listener_open(server->config->listen, home_last_port(home), &server->url, err);
    if (server->listener < 0 || (server->control_dir = folder_make(home, "control", 0700, err)) < 0)
        return error_pass(err);
    return privilege_give_folder(server->control_dir, err);
}

static int open_for_gate(struct server *server, struct error *err)
{
    const char *listen = server->config->listen ? server->config->listen : DEFAULT_NODE_LISTEN;
    auto_free char *url = NULL;

    server->listener = listener_open(listen, home_last_port(server->home), &url, err);
    if (server->listener < 0)
        return error_pass(err);
    server->url = text_format(NODE_URL_PREFIX "%s", url + strlen("http://"));
    return 0;
}

static int server_open(struct server *server, struct error *err)
{
    int home = server->home;

    if ((server->claim = home_claim(home, err)) < 0 || btrfs_mount_home(home, err) < 0 ||
        (server->is_cluster_node ? open_for_gate : open_for_api)(server, err) < 0)
        return error_pass(err);
    if ((server->socket_dir = folder_make(home, "run", 0700, err)) < 0 ||
        (server->node_listener = unix_listen(server->socket_dir, "node.sock", err)) < 0 ||
        privilege_share_socket(server->socket_dir, "node.sock", err) < 0)
        return error_pass(err);
    return watch_children(server, err);
}

static void server_close(struct server *server)
{
    close_fd(&server->announcement);
    child_stop(&server->front);
    child_stop(&server->node);
    close_fd(&server->listener);
    close_fd(&server->node_listener);
    close_fd(&server->control_dir);
    close_fd(&server->socket_dir);
    close_fd(&server->signals);
    close_fd(&server->ready[0]);
    close_fd(&server->ready[1]);
    close_fd(&server->claim);
    free(server->token);
    free(server->url);
}

static int run(int home, const struct config *config, bool is_cluster_node, struct error *err)
{
    struct server server = {
        .config = config,
        .pid = getpid(),
        .home = home,
        .control_dir = -1,
        .socket_dir = -1,
        .claim = -1,
        .announcement = -1,
        .listener = -1,
        .node_listener = -1,
        .signals = -1,
        .ready = {-1, -1},
        .node = {.name = "node", .run = run_node, .report = -1, .restart_at = FOREVER},
        .front = {.name = is_cluster_node ? "gate" : "api",
                  .run = is_cluster_node ? run_gate : run_api,
                  .report = -1,
                  .restart_at = FOREVER},
        .is_cluster_node = is_cluster_node,
    };

    (void)sigprocmask(SIG_BLOCK, NULL, &server.first_mask);
    raise_descriptor_limit();
    int result = server_open(&server, err) < 0 ? error_pass(err) : supervise(&server, err);
    server_close(&server);
    return result;
}

int server_run(int home, const struct config *config, struct error *err)
{
    return run(home, config, false, err);
}

int server_run_node(int home, const struct config *config, struct error *err)
{
    SSL_CTX *context = NULL;

    /* A mistake shows before the home is touched. The gate loads them again at each start. */
    if (load_trust(config, &context, err) < 0)
        return error_pass(err);
    SSL_CTX_free(context);
    return run(home, config, true, err);
}
