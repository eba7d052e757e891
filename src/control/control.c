#include <openssl/crypto.h>
#include <sys/eventfd.h>

#include "control/internal.h"

static struct control *control_new(const char *operator_token, const struct config *config)
{
    struct control *control = alloc_zeroed(sizeof(*control));

    control->socket_dir = control->closing_fd = -1;
    digest_of(bytes_of_text(operator_token), control->operator_hash);
    control->default_size =
        (struct sandbox_size){config->cpus, config->memory_mib, config->disk_mib};
    control->capacity = (struct usage){config->max_sandboxes, config_memory_limit_mib(config)};
    control->strays = json_object();
    control->keys_in_use = json_object();
    pthread_rwlock_init(&control->admission, NULL);
    pthread_rwlock_init(&control->stillness, NULL);
    pthread_mutex_init(&control->shutdown_lock, NULL);
    pthread_mutex_init(&control->volume_lock, NULL);
    pthread_mutex_init(&control->lock, NULL);
    condition_init(&control->changed);
    for (size_t i = 0; i < STRIPE_COUNT; i++) {
        pthread_mutex_init(&control->stripes[i].lock, NULL);
        condition_init(&control->stripes[i].changed);
    }
    return control;
}

static int start_watching(struct control *control, int socket_dir, struct error *err)
{
    control->socket_dir = fcntl(socket_dir, F_DUPFD_CLOEXEC, 3);
    if (control->socket_dir < 0)
        return error_set(err, errno, "keep the folder of " NODE_SOCKET);
    control->closing_fd = eventfd(0, EFD_CLOEXEC);
    if (control->closing_fd < 0)
        return error_set(err, errno, "create an event descriptor");

    node_client_set_up(control, false);
    int result = thread_start(watcher_run, control, &control->watcher);
    if (result < 0)
        return error_set(err, result, "start a thread");
    control->watching = control->untidy = true;
    result = thread_start(upkeep_run, control, &control->upkeep);
    control->keeping_up = result == 0;
    return result < 0 ? error_set(err, result, "start a thread") : 0;
}

int control_open(int control_dir, int socket_dir, const char *operator_token,
                 const struct config *config, struct control **ret, struct error *err)
{
    struct control *control = control_new(operator_token, config);

    if (store_open(control_dir, &control->store, err) < 0 ||
        start_watching(control, socket_dir, err) < 0) {
        control_close(control);
        return error_pass(err);
    }
    *ret = control;
    return 0;
}

void control_close(struct control *control)
{
    if (!control)
        return;
    if (control->watching) {
        control->closing = true;
        (void)eventfd_write(control->closing_fd, 1);
        pthread_join(control->watcher, NULL);
        if (control->keeping_up)
            pthread_join(control->upkeep, NULL);
        lane_await_all(control);
    }
    store_close(control->store);
    close_fd(&control->socket_dir);
    close_fd(&control->closing_fd);
    json_decref(control->strays);
    json_decref(control->keys_in_use);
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
        return error_refuse(err, ESHUTDOWN, "shutting_down",
                            "the server is shutting down; try again once it is back");
    return 0;
}

int control_ready(struct control *control, struct error *err)
{
    scoped_lock(&control->lock);

    if (!control->node_up)
        return error_refuse(err, EAGAIN, "node_unavailable",
                            "the node is not up yet; try again, or see the server's log");
    return refuse_during_shutdown(control, err);
}

int control_server_info(struct control *control, json_t **ret, struct error *err)
{
    if (node_client_call(control, "node.info", NULL, ret, err) < 0)
        return error_pass(err);
    json_object_set_new(*ret, "version", json_string(BERTH_VERSION));
    return 0;
}
