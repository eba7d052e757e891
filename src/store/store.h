/* Control's memory. All of it is thread-safe. Each function is atomic alone, and store_transact
 * makes several so together. Lookups return 1 if they found the row and 0 if not. A full disk is
 * ENOSPC with the reason "host_disk_full". */
#pragma once

#include "store/records.h"

#define HASH_SIZE 65

struct store;

/* Opens or makes berth.db in the folder. One from a newer berth is refused untouched, with
 * EPROTONOSUPPORT. */
int store_open(int dir, struct store **ret, struct error *err);
/* Takes NULL. */
void store_close(struct store *store);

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
struct standing {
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
};

struct sandbox_filter {
    const char *project;
    const char *before; /* an id, or NULL */
    /* With a name, the sandboxes that match any of these three; the other two may be NULL. */
    const char *name;
    const char *id;
    const char *short_prefix;
    size_t limit;
};

struct usage {
    int64_t sandboxes;
    int64_t memory_mib;
};

enum sandbox_set {
    SANDBOXES_CREATED,    /* those that the node should have */
    SANDBOXES_HOLDING_VM, /* or about to */
    SANDBOXES_UNSETTLED,  /* with an unfinished operation, or stopped against their desire */
};

/* As creating, and holding a VM. */
int store_add_sandbox(struct store *store, const struct sandbox_record *sandbox,
                      const json_t *rules, struct error *err);
/* These two leave deleted sandboxes out. */
int store_get_sandbox(struct store *store, const char *project, const char *id,
                      struct sandbox_record *ret, struct error *err);
int store_list_sandboxes(struct store *store, const struct sandbox_filter *filter,
                         struct sandbox_page *ret, struct error *err);
int store_get_standing(struct store *store, const char *id, struct standing *ret,
                       struct error *err);
/* In a transaction. The deleted state also drops the sandbox's details and unstarted commands. */
int store_put_standing(struct store *store, const struct standing *standing, struct error *err);
/* Of the sandboxes that hold a VM, in all projects. */
int store_get_usage(struct store *store, struct usage *ret, struct error *err);
/* {ID: REVISION}, of all projects. */
int store_survey(struct store *store, enum sandbox_set set, json_t **ret, struct error *err);

/* Operations. They are kept for a week after their end. */

/* A sandbox's unfinished operations. */
struct backlog {
    int64_t count;
    struct uuid first;
    enum operation_kind last_kind;
    int64_t delete_asked_at_ms; /* of the first delete among them, or 0 */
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
/* An array of {sequence, type, created_at_ms}. */
int store_list_events(struct store *store, const char *operation, int64_t after, json_t **ret,
                      struct error *err);

/* Sessions and their tokens. Lookups leave out what has expired. A command that has not started
 * expires with its last token. */

int store_add_session(struct store *store, const struct session_record *session, struct error *err);
int store_get_session(struct store *store, const char *id, struct session_record *ret,
                      struct error *err);
/* Drops the start arguments. */
int store_mark_started(struct store *store, const char *id, struct error *err);
int store_remove_session(struct store *store, const char *id, struct error *err);
int store_add_token(struct store *store, const struct session_record *session, const char *hash,
                    int64_t expires_at_ms, struct error *err);
int store_find_token(struct store *store, const char *hash, struct uuid *ret_session,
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
