/* The nodes as this process knows them. In direct mode there is one, whose id is empty.
 *
 * A member is an address that is being watched, and what the node there last said. The roster is
 * the database's word on each node (server/store/cluster.h), as of the last look. */
#pragma once

#include "server/control/control.h"
#include "server/store/cluster.h"

#define ADDRESS_SIZE 64

struct node_link {
    struct control *control;
    char address[ADDRESS_SIZE]; /* empty in direct mode */
    pthread_t watcher;
    _Atomic bool unwanted; /* its watcher is to end, once the node is not there */
    _Atomic bool ended;
    json_t *reserves; /* the watcher's own: {ID: STATUS}, see reports.h */

    /* Under control's lock. */
    struct uuid id;
    bool holds_id;
    bool is_followed; /* the node answers at this address, and has been reconciled */
    bool up;          /* and of its addresses, this is the one that calls go to */
    json_t *info;
    int64_t heard_at;  /* steady time of that info */
    int64_t newcomers; /* sandboxes placed on it since */
};

/* Starts a watcher for each address that has none. */
int node_links_watch(struct control *control, const json_t *addresses, struct error *err);
/* Once control is closing. */
void node_links_stop(struct control *control);
void node_links_free(struct control *control);

/* Takes a reference to a result of node.info. */
void node_link_note_info(struct node_link *node_link, json_t *info);
/* As node_link_note_info, at a greeting. False if another node that is being followed has its id.
 */
bool node_link_claim_id(struct node_link *node_link, const struct uuid *id, json_t *info);
void node_link_release_id(struct node_link *node_link);
void node_link_set_up(struct node_link *node_link, bool up);
/* Gives the address at which to call the node. Pass an empty one, or one that has just failed,
 * which later calls then avoid too. False if there is no other. */
bool node_link_next_address(struct control *control, const char *node, char address[ADDRESS_SIZE]);

/* These two need control's lock. NULL unless it is up; NULL if it has no row. */
struct node_link *node_link_find(const struct control *control, const char *node);
const struct node_row *liveness_find(const struct control *control, const char *node);

/* Whether calls to the node can succeed now. */
bool node_link_is_up(struct control *control, const char *node);
/* The ids of those that are up. */
json_t *node_links_list(struct control *control);
/* A copy, or NULL. */
json_t *node_link_info(struct control *control, const char *node);
/* Asks the node anew. */
int node_link_refresh(struct control *control, const char *node, struct error *err);

/* watcher.c: a thread, whose argument is the member. */
void *node_watch_run(void *argument);

/* roster.c, in a cluster only */

/* One look at the database, which also makes this replica known. */
int liveness_look(struct control *control, struct error *err);
/* A thread that goes on looking; its argument is the control. */
void *liveness_run(void *argument);
/* Makes the node known, and says in which turn its sandboxes are about to be reconciled. */
int liveness_greet(struct control *control, const json_t *info, struct node_row *ret,
                   struct error *err);
/* After that. */
int liveness_admit(struct control *control, const struct node_row *greeted, struct error *err);
/* For a node that was just heard: the steady time up to which its lease may run, or 0 for none now.
 * Fails if it must be greeted again. */
int liveness_grant(struct control *control, const char *node, int64_t *ret_until,
                   struct error *err);
/* Whether this replica does the work that one is enough for. */
bool liveness_is_leader(struct control *control);
/* ECANCELED if the database has gone back in time, and the next beat has yet to deal with that. */
int liveness_check_database(struct control *control, struct store *store, struct error *err);
/* This replica's id; it takes a new one whenever the others have given it up. ret_until, which may
 * be NULL, is the steady time up to which none does. */
struct uuid liveness_self(struct control *control, int64_t *ret_until);
