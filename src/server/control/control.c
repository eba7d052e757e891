#include "server/control/control.h"

#include <sys/eventfd.h>

#include "server/control/cluster/copies.h"
#include "server/control/cluster/liveness.h"
#include "server/control/nodes/node_client.h"
#include "server/control/operations/runner.h"
#include "server/control/watch/discovery.h"
#include "server/control/watch/node_watch.h"
#include "server/control/watch/scheduler.h"

static struct control *control_new(const char *operator_token, const struct config *config,
                                   struct node_connector *connector)
{
    struct control *control = alloc_zeroed(sizeof(*control));

    control->nodes = node_links_new(connector);
    if (connector)
        control->cluster = cluster_new(config->node_addresses, config->node_lease_s * 1000);
    digest_of(bytes_of_text(operator_token), control->operator_hash);
    control->default_size =
        (struct sandbox_size){config->cpus, config->memory_mib, config->disk_mib};
    control->capacity = (struct usage){config->max_sandboxes, config_memory_limit_mib(config)};
    control->run = uuid_new();
    control->closing_fd = -1;
    control->needs_cleanup = true;
    control->idempotency_keys = (struct key_locks)KEY_LOCKS_INITIALIZER;
    control->volume_work = (struct key_locks)KEY_LOCKS_INITIALIZER;
    pthread_rwlock_init(&control->admission_lock, NULL);
    pthread_rwlock_init(&control->backup_lock, NULL);
    pthread_mutex_init(&control->shutdown_lock, NULL);
    for (size_t i = 0; i < STRIPE_COUNT; i++) {
        pthread_mutex_init(&control->stripes[i].lock, NULL);
        condition_init(&control->stripes[i].changed);
    }
    return control;
}

static int start_thread(void *(*run)(void *), struct control *control, pthread_t *ret,
                        bool *ret_started, struct error *err)
{
    int result = thread_start(run, control, ret);

    *ret_started = result == 0;
    return result < 0 ? error_set(err, result, "start a thread") : 0;
}

static int open_lone_host(struct control *control, int control_dir, int socket_dir,
                          struct error *err)
{
    auto_hash_map struct hash_map addresses = {0};

    if (store_open(control_dir, &control->store, err) < 0)
        return error_pass(err);
    control->nodes->socket_dir = fcntl(socket_dir, F_DUPFD_CLOEXEC, 3);
    if (control->nodes->socket_dir < 0)
        return error_set(err, errno, "keep the folder of " NODE_SOCKET);
    (void)hash_map_set(&addresses, "", NULL);
    return node_watch_set_addresses(control, &addresses, err);
}

static int join_cluster(struct control *control, const char *database, struct error *err)
{
    struct cluster *cluster = control->cluster;

    if (store_open_postgres(database, &control->store, err) < 0 ||
        store_listen(control->store, runner_hear_change, control, err) < 0 ||
        liveness_look(control, err) < 0 ||
        start_thread(liveness_run, control, &cluster->liveness_thread,
                     &cluster->has_liveness_thread, err) < 0)
        return error_pass(err);
    return start_thread(discovery_run, control, &cluster->discovery_thread,
                        &cluster->has_discovery_thread, err);
}

int control_open(int control_dir, int socket_dir, const char *operator_token,
                 const struct config *config, struct node_connector *node_connector,
                 struct control **ret, struct error *err)
{
    struct control *control = control_new(operator_token, config, node_connector);

    control->closing_fd = eventfd(0, EFD_CLOEXEC);
    int result = control->closing_fd < 0 ? error_set(err, errno, "create an event descriptor")
                 : control->cluster      ? join_cluster(control, config->database, err)
                                         : open_lone_host(control, control_dir, socket_dir, err);
    if (result < 0 || start_thread(scheduler_run, control, &control->scheduler,
                                   &control->has_scheduler, err) < 0) {
        control_close(control);
        return error_pass(err);
    }
    *ret = control;
    return 0;
}

/* Each thread is waited for before those that it can start. */
static void stop_working(struct control *control)
{
    struct cluster *cluster = control->cluster;

    control->closing = true;
    (void)eventfd_write(control->closing_fd, 1);
    if (cluster && cluster->has_liveness_thread)
        pthread_join(cluster->liveness_thread, NULL);
    if (cluster && cluster->has_discovery_thread)
        pthread_join(cluster->discovery_thread, NULL);
    if (control->has_scheduler)
        pthread_join(control->scheduler, NULL);
    node_watch_await_all(control);
    runner_await_all(control);
    if (cluster)
        copies_await_all(cluster);
}

void control_close(struct control *control)
{
    if (!control)
        return;
    if (control->closing_fd >= 0)
        stop_working(control);
    store_close(control->store);
    node_links_free(control->nodes);
    if (control->cluster)
        cluster_free(control->cluster);
    close_fd(&control->closing_fd);
    key_locks_free(&control->idempotency_keys);
    key_locks_free(&control->volume_work);
    free(control);
}
