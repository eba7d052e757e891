/* Control's memory. All of it is thread-safe. Each function is atomic alone, and store_transact
 * makes several so together. Lookups return 1 if they found the row and 0 if not. A full disk is
 * ENOSPC with the reason "host_disk_full". */
#pragma once

#include "server/store/records.h"

#define HASH_SIZE 65

struct store;

/* Opens or makes berth.db in the folder. One from a newer berth is refused untouched, with
 * EPROTONOSUPPORT. */
int store_open(int dir, struct store **ret, struct error *err);
/* The same in the PostgreSQL database at a libpq URL, which replicas may share. While it cannot be
 * reached, this and every other call fail with EAGAIN and the reason "store_unavailable". A write
 * that fails so may have been committed; the store never repeats it. */
int store_open_postgres(const char *url, struct store **ret, struct error *err);
/* Takes NULL. */
void store_close(struct store *store);

bool store_is_shared(const struct store *store);
/* The database's wall clock, on which all replicas agree. */
int store_clock(struct store *store, int64_t *ret_ms, struct error *err);
/* Every row, from SQLite into a shared store that has none (else ENOTEMPTY), all or nothing.
 * All that is copied is then on that node. */
int store_copy(struct store *from, struct store *to, const char *node, struct error *err);

#define ANNOUNCEMENT_SIZE 256

/* message is NULL when some may have been missed. It runs on a thread of the store. */
typedef void (*store_hearer)(void *context, const char *message);

/* Tells the other replicas, if it can, and never waits. It is no part of a transaction, so announce
 * a change after its commit. A message is not empty; equal ones may be heard as one. */
void store_announce(struct store *store, const char *message);
/* Once for each store. hear may be called until store_close returns. */
int store_listen(struct store *store, store_hearer hear, void *context, struct error *err);

/* A commit always survives the process. */
enum transaction_flags {
    TRANSACTION_DURABLE = 1,   /* it survives a power cut once store_sync has returned */
    TRANSACTION_ESSENTIAL = 2, /* on a full disk it may draw on the reserve */
};

/* May be run again after a rollback. A negative result rolls back. */
typedef int (*transaction_body)(struct store *store, void *context, struct error *err);

/* Returns what the body returned. */
int store_transact(struct store *store, int flags, transaction_body body, void *context,
                   struct error *err);
/* Waits until every durable commit so far is on disk. Callers share one flush, and it holds up
 * no other use of the store. */
void store_sync(struct store *store);
/* Removes what has expired by this time. The store does so itself, once a minute. */
int store_collect(struct store *store, int64_t now_ms, struct error *err);

/* Sandboxes. A deleted one keeps a bare row for a week, so that it is told from an unknown one. */

/* The part of a sandbox's row that changes with its state. */
struct sandbox_status {
    struct uuid id;
    char project[PROJECT_SIZE];
    enum sandbox_state state;     /* as clients see it */
    enum sandbox_state desired;   /* where the last operation left it; deleted once that is asked */
    enum sandbox_state observed;  /* the node's last word */
    int64_t revision;             /* of that word */
    bool busy;                    /* an operation is running, */
    enum operation_kind activity; /* of this kind */
    bool holds_vm;
    char reason[WORD_SIZE];
    char message[768];
    char vmm[WORD_SIZE];
    char accel[WORD_SIZE];
    struct uuid node;   /* these two are empty in direct mode */
    struct uuid worker; /* the replica that is at its operation */
    enum state_location location;
};

struct list_filter {
    const char *project;
    const char *before; /* an id, or NULL */
    /* With a name, those that match any of these three; the other two may be NULL. */
    const char *name;
    const char *id;
    const char *short_prefix;
    size_t limit;
    const char *sandbox; /* of snapshots; NULL for any */
};

struct usage {
    int64_t sandboxes;
    int64_t memory_mib;
};

enum sandbox_set {
    SANDBOXES_CREATED,    /* those that the node should have */
    SANDBOXES_HOLDING_VM, /* or about to */
    SANDBOXES_UNSETTLED,  /* with an unfinished operation, or stopped against their desire */
    SANDBOXES_IDLE_DUE,   /* whose idle policy is to be looked at now */
    SANDBOXES_SNAPSHOT_DUE,
    SANDBOXES_OUTLIVED,
    SANDBOXES_WITH_WORK, /* as the unsettled, but only of those that can be acted on, and by index
                          */
    SANDBOXES_EVICTED,   /* first those that have been so for longest */
};

/* As creating, and holding a VM. */
int store_add_sandbox(struct store *store, const struct sandbox_record *sandbox,
                      const json_t *rules, const json_t *env, struct error *err);
/* What a fork inherits: {env, rules, policy, metadata, idle, volumes, secrets, lifetime}, less
 * those that are null. */
int store_get_inherited(struct store *store, const char *id, json_t **ret, struct error *err);
/* Sets those of metadata, policy, rules, idle and schedule that changes has. */
int store_change_sandbox(struct store *store, const char *id, const json_t *changes,
                         struct error *err);
/* Moves the times of activity on, never back. A due time of 0 means never. */
int store_put_activity(struct store *store, const char *id, const int64_t at_ms[ACTIVITY_COUNT],
                       int64_t idle_due_at_ms, struct error *err);
/* Writes at most once a second. */
int store_note_access(struct store *store, const char *project, const char *id, struct error *err);
int store_put_snapshot_due(struct store *store, const char *id, int64_t due_at_ms,
                           struct error *err);
/* These two leave deleted sandboxes out. */
int store_get_sandbox(struct store *store, const char *project, const char *id,
                      struct sandbox_record *ret, struct error *err);
int store_list_sandboxes(struct store *store, const struct list_filter *filter,
                         struct sandbox_page *ret, struct error *err);
int store_get_sandbox_status(struct store *store, const char *id, struct sandbox_status *ret,
                             struct error *err);
/* In a transaction. The deleted state also drops the sandbox's details and unstarted commands. */
int store_put_sandbox_status(struct store *store, const struct sandbox_status *status,
                             struct error *err);
/* Of the sandboxes that hold a VM, in all projects. */
int store_get_usage(struct store *store, struct usage *ret, struct error *err);
/* {ID: REVISION}, of all projects. */
int store_survey(struct store *store, enum sandbox_set set, json_t **ret, struct error *err);
/* {ID: PROJECT} of that sandbox, or with NULL of all that hold a VM. */
int store_list_owners(struct store *store, const char *id, json_t **ret, struct error *err);

/* Operations. They are kept for a week after their end. */

/* A sandbox's unfinished operations. */
struct backlog {
    int64_t count;
    struct uuid first;
    bool moves;                    /* one of them leads to a state, */
    enum operation_kind last_kind; /* and this is the last such */
    int64_t delete_asked_at_ms;    /* of the first delete among them, or 0 */
    bool delete_is_forced;
};

/* These two go in a transaction. An operation joins the end of its sandbox's line. Its arguments,
 * which may be NULL, are dropped when it ends. */
int store_add_operation(struct store *store, const struct operation_record *operation,
                        const json_t *arguments, struct error *err);
/* Writes the operation's progress, and an event of this type at its updated_at_ms. */
int store_put_operation(struct store *store, const struct operation_record *operation,
                        const char *event, struct error *err);
/* ret_arguments may be NULL. */
int store_get_operation(struct store *store, const char *id, struct operation_record *ret,
                        json_t **ret_arguments, struct error *err);
int store_get_backlog(struct store *store, const char *sandbox, struct backlog *ret,
                      struct error *err);
/* The line for room goes by age. An operation leaves it when it is done, or told to. */
int store_put_waiting(struct store *store, const char *operation, bool waits, struct error *err);
/* 1 with the sandbox of the first in line. */
int store_get_first_waiting(struct store *store, struct uuid *ret_operation,
                            struct uuid *ret_sandbox, struct error *err);
/* Each gives an array of {operation, kind, sequence, type, state, created_at_ms}. The second has a
 * sequence of its own, which rises by steps of any size, and gives up to 1,000. */
int store_list_events(struct store *store, const char *operation, int64_t after, json_t **ret,
                      struct error *err);
int store_list_sandbox_events(struct store *store, const char *sandbox, int64_t after, json_t **ret,
                              struct error *err);
/* Arrays of ids: the sandboxes with an unfinished operation on this snapshot, and the unfinished
 * operations on a volume; and of the volumes that have any. */
int store_list_awaiting(struct store *store, const char *snapshot, json_t **ret, struct error *err);
int store_list_volume_work(struct store *store, const char *volume, json_t **ret,
                           struct error *err);
int store_list_volumes_with_work(struct store *store, json_t **ret, struct error *err);

/* Snapshots. A deleted one keeps a bare row for as long as anything descends from it. */

/* In a transaction. It is being created, and has its sandbox's heritage. */
int store_add_snapshot(struct store *store, const struct snapshot_record *snapshot,
                       struct error *err);
/* Deleted ones too, of any project. ret_inherited may be NULL. */
int store_get_snapshot(struct store *store, const char *id, struct snapshot_record *ret,
                       json_t **ret_inherited, struct error *err);
int store_list_snapshots(struct store *store, const struct list_filter *filter,
                         struct snapshot_page *ret, struct error *err);
int store_count_snapshots(struct store *store, const char *sandbox, enum snapshot_kind kind,
                          struct error *err);
/* It is ready, unless there is a failure. */
int store_finish_snapshot(struct store *store, const char *id, int64_t size_bytes,
                          const char *failure, struct error *err);
int store_delete_snapshot(struct store *store, const char *id, struct error *err);
/* Deletes those that their kind no longer keeps, and gives the ids of all whose files can go. */
int store_retire_snapshots(struct store *store, json_t **ret, struct error *err);
int store_note_files_gone(struct store *store, const char *snapshot, struct error *err);
/* 1 if the snapshot's files were noted as gone. */
int store_are_files_gone(struct store *store, const char *snapshot, struct error *err);
/* {id, type, name, kind, state, parent, deleted, created_at_ms} of each, deleted ones too, oldest
 * first. Null members are left out. */
int store_list_family(struct store *store, const char *project, int64_t limit, json_t **ret,
                      struct error *err);

/* Volumes. */

int store_add_volume(struct store *store, const struct volume_record *volume, struct error *err);
int store_get_volume(struct store *store, const char *project, const char *id,
                     struct volume_record *ret, struct error *err);
int store_list_volumes(struct store *store, const struct list_filter *filter,
                       struct volume_page *ret, struct error *err);
int store_put_volume_state(struct store *store, const char *id, enum volume_state state,
                           struct error *err);
int store_remove_volume(struct store *store, const char *id, struct error *err);
/* mount is {volume, mount, read_only}. It lasts until the sandbox is deleted. */
int store_add_mount(struct store *store, const struct sandbox_record *sandbox, const json_t *mount,
                    struct error *err);

/* Sessions and their tokens. Lookups leave out what has expired. A command that has not started
 * expires with its last token. */

int store_add_session(struct store *store, const struct session_record *session, struct error *err);
int store_get_session(struct store *store, const char *id, struct session_record *ret,
                      struct error *err);
/* Ids, oldest first. */
int store_list_sessions(struct store *store, const char *sandbox, const char *after, bool of_ports,
                        size_t limit, json_t **ret, struct error *err);
/* Drops the start arguments. */
int store_mark_started(struct store *store, const char *id, struct error *err);
int store_remove_session(struct store *store, const char *id, struct error *err);
int store_add_token(struct store *store, const char *project, const char *hash,
                    const struct attach_record *token, struct error *err);
/* 1 with one that has not expired. */
int store_find_token(struct store *store, const char *hash, struct attach_record *ret,
                     struct error *err);

/* Idempotency: a receipt says that a request has taken effect. */

struct receipt {
    char project[PROJECT_SIZE];
    char key[HASH_SIZE];
    char request[HASH_SIZE];
};

/* Fills in the request of the unexpired receipt with this project and key. */
int store_get_receipt(struct store *store, struct receipt *receipt, json_t **ret_result,
                      struct error *err);
int store_put_receipt(struct store *store, const struct receipt *receipt, const json_t *result,
                      int64_t expires_at_ms, struct error *err);
int store_remove_receipt(struct store *store, const struct receipt *receipt, struct error *err);
