/* What the server opens, and what each of its children is given. */
#include "cli/serve/server.h"

#include <openssl/ssl.h>
#include <sys/resource.h>

#include "cli/serve/listener.h"
#include "cli/serve/supervisor.h"
#include "lib/base/unix_socket.h"
#include "lib/cluster/keys.h"
#include "lib/config/btrfs.h"
#include "lib/config/home.h"
#include "lib/task/api_account.h"

#define DEFAULT_NODE_LISTEN "127.0.0.1:7421"
#define DESCRIPTOR_LIMIT (1 << 20)

static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = min_size(limit.rlim_max, DESCRIPTOR_LIMIT);
        (void)setrlimit(RLIMIT_NOFILE, &limit);
    }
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
    return api_account_give_folder(server->control_dir, err);
}

static int open_for_node_listener(struct server *server, struct error *err)
{
    const char *listen = server->config->listen ? server->config->listen : DEFAULT_NODE_LISTEN;
    auto_free char *url = NULL;

    server->listener = listener_open(listen, home_last_port(server->home), &url, err);
    if (server->listener < 0)
        return error_pass(err);
    server->url = text_format(NODE_URL_PREFIX "%s", url + strlen("http://"));
    return 0;
}

static int plan_children(struct server *server, struct error *err)
{
    struct child *node = &server->node, *front = &server->front;

    node->name = "node";
    node->request.kind = server->is_cluster_node ? TASK_CLUSTER_NODE : TASK_LONE_NODE;
    node->resources = (struct task_resources){.home = &server->home,
                                              .claim = &server->claim,
                                              .listener = &server->node_socket,
                                              .ready = &server->ready[1]};
    front->resources = (struct task_resources){
        .claim = &server->claim, .listener = &server->listener, .socket_dir = &server->socket_dir};
    if (server->is_cluster_node) {
        front->name = "gate";
        front->request.kind = TASK_NODE_LISTENER;
    } else {
        front->name = "api";
        front->request = (struct task_request){TASK_API, .token = server->token};
        front->resources.control_dir = &server->control_dir;
    }
    if (task_program_open(NODE_PROGRAM, &node->program, err) < 0)
        return error_pass(err);
    return task_program_open(server->is_cluster_node ? NODE_LISTENER_PROGRAM : SERVER_PROGRAM,
                             &front->program, err);
}

static int server_open(struct server *server, struct error *err)
{
    int home = server->home;

    if ((server->claim = home_claim(home, err)) < 0 || btrfs_mount_home(home, err) < 0 ||
        (server->is_cluster_node ? open_for_node_listener : open_for_api)(server, err) < 0)
        return error_pass(err);
    if ((server->socket_dir = folder_make(home, "run", 0700, err)) < 0 ||
        (server->node_socket = unix_listen(server->socket_dir, "node.sock", err)) < 0 ||
        api_account_share_socket(server->socket_dir, "node.sock", err) < 0 ||
        plan_children(server, err) < 0)
        return error_pass(err);
    return watch_children(server, err);
}

static void server_close(struct server *server)
{
    close_fd(&server->announcement);
    child_stop(&server->front);
    child_stop(&server->node);
    close_fd(&server->listener);
    close_fd(&server->node_socket);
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
    const struct child idle = {.program.fd = -1, .process.report = -1, .restart_at = FOREVER};
    struct server server = {
        .config = config,
        .home = home,
        .control_dir = -1,
        .socket_dir = -1,
        .claim = -1,
        .announcement = -1,
        .listener = -1,
        .node_socket = -1,
        .signals = -1,
        .ready = {-1, -1},
        .node = idle,
        .front = idle,
        .is_cluster_node = is_cluster_node,
    };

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

    /* A mistake in the keys shows before the home is touched. The node listener loads them again
     * each time that it starts. */
    if (cluster_keys_load_node_trust(config, &context, err) < 0)
        return error_pass(err);
    SSL_CTX_free(context);
    return run(home, config, true, err);
}
