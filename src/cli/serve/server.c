/* What the server opens, and what each of its children is given. */
#include "cli/serve/server.h"

#include <openssl/ssl.h>
#include <sys/resource.h>

#include "cli/serve/listener.h"
#include "cli/serve/privilege.h"
#include "cli/serve/supervisor.h"
#include "lib/base/log.h"
#include "lib/base/unix_socket.h"
#include "lib/cluster/keys.h"
#include "lib/cluster/node_connector.h"
#include "lib/cluster/node_listener.h"
#include "lib/cluster/trust.h"
#include "lib/config/btrfs.h"
#include "lib/config/bucket_url.h"
#include "lib/config/home.h"
#include "lib/vmm/vmm.h"
#include "node/bucket/bucket.h"
#include "node/node.h"
#include "server/api/api.h"

#define DEFAULT_NODE_LISTEN "127.0.0.1:7421"
#define PEM_LIMIT (4 * MIB)
#define DESCRIPTOR_LIMIT (1 << 20)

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

static int load_node_connector(const struct config *config, struct node_node_connector **ret,
                               struct error *err)
{
    auto_cluster_keys struct cluster_keys keys = {0};

    if (!config->database != !json_array_size(config->nodes))
        return error_say(err, EINVAL, "a replica of a cluster needs both database and node");
    if (!config->database)
        return 0;
    if (cluster_keys_read(config, &keys, err) < 0)
        return error_pass(err);
    return node_node_connector_new(buffer_bytes(&keys.ca), buffer_bytes(&keys.chain),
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
        load_node_connector(server->config, &options.node_connector, err) < 0 ||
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

static int run_node_listener(struct server *server, struct error *err)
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
    node_listener_run(server->listener, server->socket_dir, context);
}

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
    return privilege_give_folder(server->control_dir, err);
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

static int server_open(struct server *server, struct error *err)
{
    int home = server->home;

    if ((server->claim = home_claim(home, err)) < 0 || btrfs_mount_home(home, err) < 0 ||
        (server->is_cluster_node ? open_for_node_listener : open_for_api)(server, err) < 0)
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
                  .run = is_cluster_node ? run_node_listener : run_api,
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
