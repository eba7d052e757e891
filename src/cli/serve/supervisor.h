/* The supervisor has one thread and parses nothing. It holds both listeners, so connections wait
 * for a child that is restarting and are not refused. */
#pragma once

#include <signal.h>

#include "lib/config/config.h"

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

/* Blocks the signals that supervise takes. */
int watch_children(struct server *server, struct error *err);
/* Starts the node and then the front, and each again when it dies, until told to stop. */
int supervise(struct server *server, struct error *err);
void child_stop(struct child *child);

/* For a child. Call it after any change of user, which undoes it. */
void die_with_supervisor(const struct server *server);
void prepare_cgroups(void);
