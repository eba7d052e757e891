/* The nodes as this process knows them. A link is an address that a thread of watch/node_watch.c
 * follows, together with what the node there last said. A lone host has one link, whose address and
 * id are empty. */
#pragma once

#include "protocol/node/node_calls.h"
#include "server/control/core/state.h"
#include "server/store/cluster.h"

#define ADDRESS_SIZE 64
/* How long callers wait for a node that is starting or restarting. */
#define NODE_GRACE_MS 5000

struct node_link {
    struct control *control;
    char address[ADDRESS_SIZE];
    pthread_t thread;
    _Atomic bool unwanted; /* the thread is to end when it next loses the node */
    _Atomic bool ended;

    /* The rest is under the lock of struct node_links. */
    struct uuid id;
    bool holds_id;
    bool is_followed; /* the node answers at this address, and has been reconciled */
    bool up;          /* and of the node's addresses, this is the one that calls go to */
    struct node_info info;
    struct arena info_arena;
    int64_t heard_at;  /* the steady time of that info */
    int64_t newcomers; /* sandboxes placed on the node since then */
};

struct node_links {
    /* A lone host has the folder of the node's socket, and a cluster has the connector. */
    int socket_dir;
    struct node_connector *connector;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t changed;
    struct node_link **items;
    size_t count;
    struct hash_map up;                /* from a node's id to its link */
    uint64_t arrivals;                 /* how often a node has come up */
    int64_t due;                       /* while no node is up, callers wait until this deadline */
    struct hash_map unknown_sandboxes; /* those that a node has and the database does not know */

    /* In a cluster: the database's rows of the nodes, as cluster/liveness.c last read them. */
    struct node_row_list rows;
    struct arena rows_arena;
    int64_t rows_read_at; /* a steady time from before that reading */
};

/* Takes the connector, which may be NULL. */
struct node_links *node_links_new(struct node_connector *connector);
/* No link's thread may be running. */
void node_links_free(struct node_links *links);
void node_link_free(struct node_link *link);

void node_link_note_info(struct node_link *link, const struct node_info *info);
/* The same for the node that is up under this id, if there is one. */
void node_links_note_info(struct control *control, const char *node, const struct node_info *info);
/* The same at a greeting, which gives the link its id. False if another node has that id. */
bool node_link_claim_id(struct node_link *link, const struct node_info *info);
void node_link_release_id(struct node_link *link);
void node_link_set_up(struct node_link *link, bool up);
/* Gives the address at which to call the node. Pass an empty one, or one that has just failed,
 * which later calls then avoid too. False if there is no other. */
bool node_link_next_address(struct control *control, const char *node, char address[ADDRESS_SIZE]);

/* These two need the lock. They give NULL for a node that is not up, and for one with no row. */
struct node_link *node_link_find(const struct node_links *links, const char *node);
const struct node_row *node_row_find(const struct node_links *links, const char *node);

/* Whether calls to the node can succeed now. */
bool node_link_is_up(struct control *control, const char *node);
bool node_links_any_up(struct control *control);
/* The nodes that a call to all of them goes to: those that are up, or a lone host's in any case. */
struct uuid_list node_links_list(struct control *control, struct arena *arena);
/* A copy of what the node last said, or NULL if it is not up. */
const struct node_info *node_link_info(struct control *control, const char *node,
                                       struct arena *arena);
