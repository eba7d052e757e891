/* Snapshots, and the forks and rollbacks that start from them. Calls that give an operation wait
 * and repeat as control_create does. */
#pragma once

#include "server/control/resources/sandboxes.h"

#define SCHEDULE_DEFAULT_INTERVAL_MS ((int64_t)5 * 60 * 1000)
#define SCHEDULE_MIN_INTERVAL_MS 1000
#define SCHEDULE_DEFAULT_KEEP 5

/* name may be NULL. The new snapshot's id is ret->snapshot. */
int control_snapshot(struct control *control, const struct caller *caller, const char *sandbox,
                     const char *name, const struct idempotency *idempotency, int wait_ms,
                     struct operation_record *ret, struct error *err);

/* A member of the schedule that is 0 gets its default. NULL ends the periodic snapshots, and keeps
 * those that were taken. */
int control_schedule_snapshots(struct control *control, const struct caller *caller,
                               const char *sandbox, const struct snapshot_schedule *schedule,
                               const struct idempotency *idempotency, int wait_ms,
                               struct operation_record *ret, struct error *err);

int control_get_snapshot(struct control *control, const struct caller *caller, const char *id,
                         struct snapshot_record *ret, struct error *err);

/* Newest first: of a sandbox, which must exist, or with NULL of the whole project. */
int control_list_snapshots(struct control *control, const struct caller *caller,
                           const char *sandbox, const struct list_query *query,
                           struct snapshot_page *ret, struct error *err);

/* It is gone at once. Its files stay until the forks and rollbacks already asked for are done. */
int control_delete_snapshot(struct control *control, const struct caller *caller, const char *id,
                            const struct idempotency *idempotency, struct error *err);

struct rollback_request {
    const char *sandbox;
    const char *snapshot; /* a name among the sandbox's own, or a UUID with or without "snap_" */
    bool stay_suspended;
};

int control_rollback(struct control *control, const struct caller *caller,
                     const struct rollback_request *request, const struct idempotency *idempotency,
                     int wait_ms, struct operation_record *ret, struct error *err);

/* What is unset is inherited. */
struct fork_request {
    const char *sandbox; /* the source is one of these two */
    const char *snapshot;
    int64_t count;                    /* 0 means 1 */
    const char *name;                 /* NULL for none; with a count above 1, NAME-1, NAME-2... */
    struct text_map env;              /* added to the inherited variables */
    struct sandbox_settings settings; /* the volumes are the snapshot's, and must be unset */
    /* settings.policy and rules replace the inherited ones even if they are unset, which closes
     * the network. */
    bool sets_policy;
    struct rule_list rules;
    struct port_list ports; /* only the settings count */
    int64_t room_wait_ms;
    bool needs_unique_name;
};

struct fork_result {
    struct uuid snapshot;
    struct operation_record *children; /* their creates */
    size_t count;
};

#define auto_fork_result __attribute__((cleanup(fork_result_free)))
void fork_result_free(struct fork_result *result);

/* wait_ms is for all the children together. */
int control_fork(struct control *control, const struct caller *caller,
                 const struct fork_request *request, const struct idempotency *idempotency,
                 int wait_ms, struct fork_result *ret, struct error *err);
