/* The supervisor has one thread and reads nothing from the network. It holds both listening
 * sockets, so connections wait for a child that is restarting and are not refused. */
#pragma once

#include "lib/task/task.h"

struct child {
    const char *name;
    struct task_program program;
    struct task_request request;
    struct task_resources resources;

    struct task_process process; /* its pid is 0 while the child is not running */
    int starts;
    int delay_ms;
    int64_t started_at;
    int64_t restart_at; /* a deadline; FOREVER if no restart is due */
};

struct server {
    const struct config *config;
    char *token;
    char *url;
    int home, control_dir, socket_dir;
    int claim, announcement;
    int listener;    /* for clients, or on a cluster's node for its servers */
    int node_socket; /* node.sock */
    int signals;
    int ready[2]; /* the node writes a byte once it serves */
    struct child node;
    struct child front; /* the API, or on a cluster's node the node listener */
    bool is_cluster_node;
    bool stopping;
};

/* Blocks the signals that supervise takes. */
int watch_children(struct server *server, struct error *err);
/* Starts the node and then the front, and each again when it dies, until told to stop. */
int supervise(struct server *server, struct error *err);
/* Kills the child if it runs, and closes its descriptors. */
void child_stop(struct child *child);
