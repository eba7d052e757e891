/* What control's own files share.
 *
 * The store is the only truth, and also the queue: a request adds an operation to it, a lane
 * (lane.c) works through one sandbox's operations, and the watcher (watcher.c) writes down what
 * a node reports. Memory holds only who is working and who is waiting. */
#pragma once

#include "lib/base/thread.h"
#include "lib/image/catalog.h"
#include "server/control/control.h"
#include "server/control/resources/sandboxes.h"
#include "server/store/cluster.h"

#define NODE_SOCKET "node.sock"
#define STRIPE_COUNT 64
/* How long callers wait for a node that is starting or restarting. */
#define NODE_GRACE_MS 5000
#define SLOW_CALL_TIMEOUT_MS (5 * 60 * 1000)
#define COPY_TIMEOUT_MS (60 * 60 * 1000)
#define CAUSE_RELOCATION "relocation"

/* Sandboxes are spread over these by id, so that a change wakes few waiters. */
struct stripe {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t changes;
    struct runner *runners;
};

struct control {
    struct store *store;
    int socket_dir;
    char operator_hash[HASH_SIZE];
    struct sandbox_size default_size;
    struct usage capacity;
    struct uuid run; /* new at each start */

    _Atomic bool closing;
    int closing_fd; /* readable from then on */
    _Atomic bool shutting_down;
    pthread_rwlock_t admission_lock; /* shared from the check of shutting_down to the commit */
    pthread_mutex_t shutdown_lock;
    pthread_rwlock_t
        backup_lock; /* shared to begin any work on the node; a backup's start holds it alone */

    /* In a cluster only. */
    struct node_node_connector *node_connector;
    json_t *node_names; /* HOST:PORT */
    int64_t lease_ms;
    pthread_t liveness_thread; /* the next two are its own */
    int64_t longest_lease_ms;
    json_t *sightings;
    bool has_liveness_thread;

    pthread_t scheduler;
    bool has_scheduler;
    int64_t recalled_at;        /* that thread's own */
    _Atomic bool needs_cleanup; /* a snapshot may no longer be needed, or a volume have work left */
    struct stripe stripes[STRIPE_COUNT];

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t changed;
    struct node_link **node_links;
    size_t node_link_count;
    json_t *up_node_links;     /* {ID: POINTER} */
    uint64_t node_arrivals;    /* how often one came up */
    int64_t node_due;          /* while none is up: callers wait up to this deadline */
    struct node_row *liveness; /* by id */
    size_t liveness_count;
    int64_t liveness_at; /* a steady time from before it was read */
    struct uuid self;
    int64_t self_until;
    bool leads;
    _Atomic int64_t heartbeat; /* the database's, as last seen */
    _Atomic uint64_t rewinds;  /* how often the database has gone back under this replica */
    json_t *copying;           /* {ID: DEADLINE}: what is not to be copied now */
    int copy_count;
    json_t *unknown_sandboxes; /* {ID: true}: the node's sandboxes that have no row */
    json_t *keys_in_use;       /* {HASH: true}: by control_once */
    json_t *busy_volumes;      /* {ID: true}: a thread does their operations */
};

/* changes.c */

struct stripe *stripe_of(struct control *control, const char *sandbox);
void change_announce(struct control *control, const char *sandbox);
/* For store_listen; the context is the control. */
void change_hear(void *context, const char *sandbox);
/* Repeats the check, after each change of the sandbox, while it gives 0. Returns its last result,
 * which is 0 once the deadline has passed. */
typedef int (*change_check)(struct control *control, void *context, struct error *err);
int change_await(struct control *control, const char *sandbox, int64_t deadline, change_check check,
                 void *context, struct error *err);

/* node_client.c */

/* Gives a node that is starting or restarting a few seconds to be reconciled. */
void node_client_await(struct control *control);
/* These two try once. */
int node_client_dial_address(struct control *control, const char *address, struct error *err);
int node_client_dial(struct control *control, const char *node, struct error *err);
/* From here on, placement_route says which node the arguments are for. */
int node_client_connect(struct control *control, const json_t *arguments, struct error *err);
/* Returns the connection, after the first reply. ret may be NULL. */
int node_client_stream(struct control *control, const char *call, json_t *arguments, int timeout_ms,
                       json_t **ret, struct error *err);
/* For calls that the node answers at once. */
int node_client_call(struct control *control, const char *call, json_t *arguments, json_t **ret,
                     struct error *err);
/* For those that work through files. */
int node_client_slow_call(struct control *control, const char *call, json_t *arguments,
                          json_t **ret, struct error *err);

/* {NODE: RESULT} of each node that is up. ret may be NULL. */
int node_client_call_all(struct control *control, const char *call, const json_t *arguments,
                         int timeout_ms, json_t **ret, struct error *err);

/* placement.c */

struct need {
    int64_t memory_mib;
    const char *template_digest;
    const char *host_class; /* these three may be NULL */
    const char *preferred;
    const char *only;
    bool runs; /* or else it needs no room */
};

/* These refuse with the reason "no_capacity". The last is for direct mode. */
int placement_choose(struct control *control, const struct need *need, struct uuid *ret,
                     struct error *err);
int placement_for_sandbox(struct control *control, const struct sandbox_record *sandbox,
                          const struct snapshot_record *origin, struct uuid *ret,
                          struct error *err);
int placement_check_host(struct control *control, struct error *err);
/* Whether it is up, and neither draining nor leaving. */
bool placement_is_open(struct control *control, const char *node);
/* Whether any such node has room, by what it last said. */
bool placement_has_room(struct control *control, int64_t memory_mib);
int placement_home_of(struct control *control, const char *project, struct uuid *ret,
                      struct error *err);
/* By the first that a call's arguments have of "node", "sandbox", "snapshot" and "project". */
int placement_route(struct control *control, const json_t *arguments, struct uuid *ret,
                    struct error *err);

/* passage.c */

/* In the transaction that gives the node up: fails the sandboxes that only it has. */
int lost_node_fail_sandboxes(struct store *store, const char *node, struct error *err);

/* 1 if the node has been given up, or forgotten. */
int lost_node_check(struct store *store, const char *node, struct error *err);

/* copies.c and nodes.c, in a cluster only */

/* In a transaction: records a sandbox's copy, and lets the bucket remove the one before. */
int copies_replace(struct store *store, const char *sandbox, const struct bucket_copy *copy,
                   struct error *err);
int copies_start(struct control *control, struct error *err);
/* Sees to it that the node can get the snapshot. */
int copies_ensure_snapshot(struct control *control, const char *id, const char *node,
                           struct error *err);
/* Of a key FOLDER/UUID/ID. False if it has another shape. */
bool copies_owner_of(const char *key, struct uuid *ret);
/* Gives {freed_bytes}. */
int copies_collect(struct control *control, json_t **ret, struct error *err);
int nodes_drain(struct control *control, struct error *err);

/* lane.c */

/* Sees to it that the sandbox's operations are being worked on. If nobody is at it, this thread
 * does the first of them, for as long as the deadline allows. */
void runner_work(struct control *control, const char *sandbox, int64_t deadline);
/* The same for every sandbox of the set. */
int runner_resume_all(struct control *control, enum sandbox_set set, struct error *err);
/* Has the sandbox's lane, if it has one here, look at the store again. */
void runner_nudge(struct control *control, const char *sandbox);
/* Once control is closing. */
void runner_await_all(struct control *control);

/* upkeep.c */

/* A thread, which does what is due by the clock; its argument is the control. */
void *scheduler_run(void *argument);

/* idle.c */

/* Takes the action that is due, if any, and sets the time of the next look. */
int idle_check_sandbox(struct control *control, const char *sandbox, struct error *err);
/* After a call found the sandbox not running: true if its policy has it on its way up now. */
bool idle_wake(struct control *control, const struct caller *caller, const char *sandbox,
               bool for_command);
int idle_validate(const json_t *idle, struct error *err);

/* room.c */

/* Lets the operation with these arguments wait so long for room; 0 for not at all. */
void capacity_queue_allow_wait(json_t *arguments, int64_t wait_ms);
bool capacity_queue_may_wait(const struct control *control, const json_t *arguments);
/* Whether nobody older is in line. */
bool capacity_queue_is_first(struct control *control, const struct operation_record *operation);
int capacity_queue_join(struct control *control, const struct operation_record *operation,
                        struct error *err);
/* After a refusal. One that only some nodes can take lets others pass while there is room
 * elsewhere, and goes on asking. */
void capacity_queue_update_place(struct control *control, const struct operation_record *operation,
                                 bool *lets_pass);
void capacity_queue_call_next(struct control *control);
bool eviction_is_pending(struct control *control, const char *sandbox);
/* Puts a wake in line, if the sandbox is displaced. */
int eviction_wake(struct control *control, const char *sandbox, struct error *err);
int eviction_wake_all(struct control *control, struct error *err);

/* snapshots.c */

int snapshots_take_periodic(struct control *control, const char *sandbox, struct error *err);
/* Removes those that nothing needs any more. */
int snapshots_tidy(struct control *control, struct error *err);
/* One that the caller may see. ret_inherited may be NULL. */
int find_snapshot(struct store *store, const struct caller *caller, const char *id,
                  struct snapshot_record *ret, json_t **ret_inherited, struct error *err);
int require_ready(const struct snapshot_record *snapshot, struct error *err);

/* volumes.c */

int volumes_check_mounts(const json_t *mounts, struct error *err);
/* In a transaction: makes the sandbox a holder of each of its volumes. */
int volumes_hold(struct store *store, const struct sandbox_record *sandbox, struct error *err);
int volumes_refuse_writable(const json_t *mounts, const char *action, struct error *err);
/* Does the unfinished operations on volumes. */
int volumes_work(struct control *control, struct error *err);

/* secrets.c and references.c */

/* Refuses a name that none of the project's secrets has. */
int secrets_require(struct store *store, const char *project, const json_t *names,
                    struct error *err);
/* [{name, sealed, attached?, own?}] for the operation's sandbox. new_rules, if given, replace its
 * own. */
int secrets_for_node(struct store *store, const struct operation_record *operation,
                     const json_t *new_rules, json_t **ret, struct error *err);
/* The same for a VM that has no row: settings has its secrets and its rules. */
int secrets_for_build(struct store *store, const char *project, const json_t *settings,
                      json_t **ret, struct error *err);
/* In a transaction: gives each rule that has a reference the name of its secret. */
int references_bind(struct store *store, const char *project, json_t *rules, struct error *err);

/* sandboxes.c */

/* control_act, but also during a shutdown, and without the wait. */
int queue_own_action(struct control *control, const struct caller *caller,
                     const struct action_request *request, struct operation_record *ret,
                     struct error *err);

/* lookup.c */

/* Of a sandbox that the caller may see. */
int find_sandbox_status(struct store *store, const struct caller *caller, const char *id,
                        struct sandbox_status *ret, struct error *err);

int find_sandbox(struct store *store, const struct caller *caller, const char *id,
                 struct sandbox_record *ret, struct error *err);
/* Whose sandbox it is, for work that control starts by itself. */
int find_owner(struct store *store, const char *sandbox, struct caller *ret, struct error *err);

/* A filter, with room for what it points to. */
struct parsed_query {
    struct list_filter filter;
    struct uuid id;
    char short_prefix[SHORT_ID_LENGTH + 1];
};

void query_parse(const struct caller *caller, const struct list_query *query, const char *id_prefix,
                 struct parsed_query *ret);

/* guest_calls.c */

/* 1 if the sandbox is running, 0 if it is on its way there, else an error with its state. */
int sandbox_status_check_running(struct store *store, const struct caller *caller,
                                 const char *sandbox, struct error *err);

/* projects.c */

int require_project(struct store *store, const char *name, struct error *err);
/* In a transaction: refuses so much more of something if the project's quota has no room for it. */
int quota_check(struct store *store, const char *project, const char *quota, int64_t more,
                struct error *err);

/* lease.c */

/* In the transaction that queues a wake or a start. */
int time_limit_renew_if_over(struct store *store, const struct caller *caller, const char *sandbox,
                             struct error *err);
/* For a fork: the policy's lease, if it has one, starts now. */
void lease_restart(json_t *idle);

/* control.c */

/* A small change that must work on a full disk too, and is on disk when this returns. */
int commit_durably(struct control *control, transaction_body body, void *context,
                   struct error *err);
int refuse_during_shutdown(const struct control *control, struct error *err);

/* idempotency.c. With no key the receipt is blank: it is never found and never kept. */

#define RECEIPT_LIFETIME_MS ((int64_t)24 * 3600 * 1000)

struct receipt receipt_for(const struct caller *caller, const struct idempotency *idempotency);
/* 1 with the id that the first such request made, 0 if this is the first. */
int receipt_recall(struct store *store, const struct receipt *receipt, struct uuid *ret,
                   struct error *err);
int receipt_keep(struct store *store, const struct receipt *receipt, const struct uuid *made,
                 struct error *err);
/* The same for a request that makes more than one thing. */
int receipt_recall_result(struct store *store, const struct receipt *receipt, json_t **ret,
                          struct error *err);
int receipt_keep_result(struct store *store, const struct receipt *receipt, const json_t *result,
                        struct error *err);
