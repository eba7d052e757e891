/* berth-server: the API of berth serve, and the only program that opens a database. It reads its
 * keys, gives up root and installs its seccomp filter before it opens one or hears from a client.
 * The one exception is the connection of copy_database.
 * lib/task/task.h says how it is started. */
#include <openssl/ssl.h>

#include "lib/cluster/keys.h"
#include "lib/cluster/node_connector.h"
#include "lib/config/bucket_url.h"
#include "lib/task/api_account.h"
#include "lib/task/task.h"
#include "server/api/api.h"
#include "server/confine.h"
#include "server/store/store.h"

#define PEM_LIMIT (4 * MIB)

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

static int load_node_connector(const struct config *config, struct node_connector **ret,
                               struct error *err)
{
    auto_cluster_keys struct cluster_keys keys = {0};

    if (!config->database != !config->node_addresses.count)
        return error_say(err, EINVAL, "a replica of a cluster needs both database and node");
    if (!config->database)
        return 0;
    if (cluster_keys_read(config, &keys, err) < 0)
        return error_pass(err);
    return node_connector_new(buffer_bytes(&keys.ca), buffer_bytes(&keys.chain),
                              buffer_bytes(&keys.key), ret, err);
}

static int serve_api(const struct task *task, struct error *err)
{
    const struct config *config = &task->config;
    const char *ca_file = config->network.upstream_ca;
    auto_buffer struct buffer upstream_ca = {0};
    struct api_options options = {.listener = task->listener,
                                  .control_dir = task->control_dir,
                                  .node_socket_dir = task->socket_dir,
                                  .token = task->request.token,
                                  .config = config};

    task_set_name("api");
    if (load_tls(config, &options.tls, err) < 0 ||
        load_node_connector(config, &options.node_connector, err) < 0 ||
        (ca_file && file_read(AT_FDCWD, ca_file, PEM_LIMIT, &upstream_ca, err) < 0) ||
        task_drop_privileges(task, API_ACCOUNT, err) < 0 || server_filter_calls(err) < 0)
        return error_pass(err);
    options.upstream_ca = buffer_text(&upstream_ca);

    int result = api_run(&options, err);
    SSL_CTX_free(options.tls);
    return result;
}

/* It connects to PostgreSQL as the operator, whose ~/.pgpass, client key or Unix account the URL
 * may rely on. The copy then uses those connections. The API can write the SQLite file, so that is
 * opened only as the owner of its folder: the API's account, or the operator's own. */
static int copy_database(const struct task *task, struct error *err)
{
    struct store *from = NULL, *to = NULL;
    struct stat folder;

    if (fstat(task->control_dir, &folder) < 0)
        return error_set(err, errno, "find the owner of control/");

    uid_t owner = folder.st_uid ? folder.st_uid : API_ACCOUNT;
    int result = store_open_postgres(task->config.database, &to, err) < 0 ||
                         task_drop_privileges(task, owner, err) < 0 ||
                         server_filter_calls(err) < 0 ||
                         store_open(task->control_dir, &from, err) < 0 ||
                         store_copy(from, to, task->request.node.text, err) < 0
                     ? error_pass(err)
                     : 0;
    store_close(from);
    store_close(to);
    return result;
}

static int run(const struct task *task, struct error *err)
{
    if (task->config.bucket_url)
        bucket_forget_environment();
    switch (task->request.kind) {
    case TASK_API:
        return serve_api(task, err);
    case TASK_COPY_DATABASE:
        return copy_database(task, err);
    default:
        return error_say(err, EINVAL, "that is no task of " SERVER_PROGRAM);
    }
}

int main(int argc, char **argv)
{
    return task_main(argc, argv, run);
}
