#include <openssl/crypto.h>
#include <sys/eventfd.h>

#include "lib/cluster/node_connector.h"
#include "protocol/reasons.h"
#include "server/control/internal.h"
#include "server/control/nodes/node_links.h"

static struct control *control_new(const char *operator_token, const struct config *config)
{
    struct control *control = alloc_zeroed(sizeof(*control));

    control->socket_dir = control->closing_fd = -1;
    digest_of(bytes_of_text(operator_token), control->operator_hash);
    control->default_size =
        (struct sandbox_size){config->cpus, config->memory_mib, config->disk_mib};
    control->capacity = (struct usage){config->max_sandboxes, config_memory_limit_mib(config)};
    control->node_names = json_deep_copy(config->nodes);
    control->lease_ms = control->longest_lease_ms = config->node_lease_s * 1000;
    control->node_due = deadline_after(NODE_GRACE_MS);
    control->up_node_links = json_object();
    control->copying = json_object();
    control->unknown_sandboxes = json_object();
    control->keys_in_use = json_object();
    control->busy_volumes = json_object();
    pthread_rwlock_init(&control->admission_lock, NULL);
    pthread_rwlock_init(&control->backup_lock, NULL);
    pthread_mutex_init(&control->shutdown_lock, NULL);
    pthread_mutex_init(&control->lock, NULL);
    condition_init(&control->changed);
    for (size_t i = 0; i < STRIPE_COUNT; i++) {
        pthread_mutex_init(&control->stripes[i].lock, NULL);
        condition_init(&control->stripes[i].changed);
    }
    return control;
}

static int join_cluster(struct control *control, struct error *err)
{
    if (store_listen(control->store, change_hear, control, err) < 0 ||
        liveness_look(control, err) < 0)
        return error_pass(err);

    int result = thread_start(liveness_run, control, &control->liveness_thread);
    control->has_liveness_thread = result == 0;
    return result < 0 ? error_set(err, result, "start a thread") : 0;
}

static int start_watching(struct control *control, int socket_dir, struct error *err)
{
    auto_json json_t *own_node = json_pack("{sb}", "", true);

    control->socket_dir = fcntl(socket_dir, F_DUPFD_CLOEXEC, 3);
    if (control->socket_dir < 0 && !control->node_connector)
        return error_set(err, errno, "keep the folder of " NODE_SOCKET);
    control->closing_fd = eventfd(0, EFD_CLOEXEC);
    if (control->closing_fd < 0)
        return error_set(err, errno, "create an event descriptor");
    if ((control->node_connector ? join_cluster(control, err)
                                 : node_links_watch(control, own_node, err)) < 0)
        return error_pass(err);

    control->needs_cleanup = true;
    int result = thread_start(scheduler_run, control, &control->scheduler);
    control->has_scheduler = result == 0;
    return result < 0 ? error_set(err, result, "start a thread") : 0;
}

int control_open(int control_dir, int socket_dir, const char *operator_token,
                 const struct config *config, struct node_node_connector *node_connector,
                 struct control **ret, struct error *err)
{
    struct control *control = control_new(operator_token, config);

    control->node_connector = node_connector;
    control->run = uuid_new();
    if ((node_connector ? store_open_postgres(config->database, &control->store, err)
                        : store_open(control_dir, &control->store, err)) < 0 ||
        start_watching(control, socket_dir, err) < 0) {
        control_close(control);
        return error_pass(err);
    }
    *ret = control;
    return 0;
}

static void stop_working(struct control *control)
{
    control->closing = true;
    (void)eventfd_write(control->closing_fd, 1);
    if (control->has_liveness_thread)
        pthread_join(control->liveness_thread, NULL);
    if (control->has_scheduler)
        pthread_join(control->scheduler, NULL);
    node_links_stop(control);
    runner_await_all(control);

    pthread_mutex_lock(&control->lock);
    while (control->copy_count)
        condition_wait(&control->changed, &control->lock, FOREVER);
    pthread_mutex_unlock(&control->lock);
}

void control_close(struct control *control)
{
    if (!control)
        return;
    if (control->closing_fd >= 0)
        stop_working(control);
    store_close(control->store);
    node_links_free(control);
    node_node_connector_free(control->node_connector);
    close_fd(&control->socket_dir);
    close_fd(&control->closing_fd);
    free(control->liveness);
    json_decref(control->node_names);
    json_decref(control->sightings);
    json_decref(control->up_node_links);
    json_decref(control->copying);
    json_decref(control->unknown_sandboxes);
    json_decref(control->keys_in_use);
    json_decref(control->busy_volumes);
    free(control);
}

int commit_durably(struct control *control, transaction_body body, void *context, struct error *err)
{
    if (store_transact(control->store, TRANSACTION_DURABLE | TRANSACTION_ESSENTIAL, body, context,
                       err) < 0)
        return error_pass(err);
    store_sync(control->store);
    return 0;
}

int refuse_during_shutdown(const struct control *control, struct error *err)
{
    if (control->shutting_down)
        return error_refuse(err, ESHUTDOWN, REASON_SHUTTING_DOWN,
                            "the server is shutting down; try again once it is back");
    return 0;
}

int control_ready(struct control *control, struct error *err)
{
    scoped_lock(&control->lock);

    if (!json_object_size(control->up_node_links))
        return error_refuse(err, EAGAIN, REASON_NODE_UNAVAILABLE,
                            "the node is not up yet; try again, or see the server's log");
    if (control->node_connector && !deadline_left(control->self_until))
        return error_refuse(err, EAGAIN, REASON_STORE_UNAVAILABLE,
                            "the database does not answer; try again, or see the server's log");
    return refuse_during_shutdown(control, err);
}

/* The sums over all nodes, and the first one's VMM. */
static json_t *sum_up_nodes(struct control *control)
{
    static const char *const summed[] = {"live_sandboxes", "pool_ready",   "pool_size",
                                         "max_sandboxes",  "promised_mib", "max_memory_mib",
                                         "room_mib"};
    json_t *total = NULL;

    scoped_lock(&control->lock);
    for (size_t i = 0; i < control->node_link_count; i++) {
        const json_t *info = control->node_links[i]->info;

        for (size_t j = 0; total && control->node_links[i]->up && j < COUNT_OF(summed); j++)
            json_object_set_new(total, summed[j],
                                json_integer(json_get_integer(total, summed[j], 0) +
                                             json_get_integer(info, summed[j], 0)));
        if (!total && control->node_links[i]->up)
            total = json_deep_copy(info);
    }
    return total;
}

int control_server_info(struct control *control, json_t **ret, struct error *err)
{
    static const char *const private[] = {
        "node",     "name",    "clock_ms", "templates", "host",      "host_class", "ample",
        "shortage", "leaving", "boot",     "until_ms",  "heartbeat", "orphans"};

    node_client_await(control);
    if (!control->node_connector && node_client_call(control, "node.info", NULL, ret, err) < 0)
        return error_pass(err);
    if (control->node_connector && !(*ret = sum_up_nodes(control)))
        return error_refuse(err, EAGAIN, REASON_NODE_UNAVAILABLE,
                            "no node answers; try again, or see `berth node ls`");
    for (size_t i = 0; i < COUNT_OF(private); i++)
        (void)json_object_del(*ret, private[i]);
    json_object_set_new(*ret, "version", json_string(BERTH_VERSION));
    return 0;
}
