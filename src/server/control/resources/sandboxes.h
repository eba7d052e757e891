/* Sandboxes, and the operations that change them. One sandbox's operations run in order. */
#pragma once

#include "server/control/core/idempotency.h"
#include "server/control/resources/idle.h"
#include "server/store/ports.h"

#define SANDBOX_MAX_VCPUS 32
#define SANDBOX_MIN_MEMORY_MIB 128
#define SANDBOX_MAX_MEMORY_MIB 65536

/* All but the template may be NULL or 0. */
struct sandbox_request {
    const char *template; /* NAME, NAME:TAG or NAME@sha256:PREFIX */
    const char *name;
    struct sandbox_size size;
    json_t *env; /* {NAME: VALUE} */
    json_t *metadata;
    json_t *policy;  /* as the client wrote it; only kept */
    json_t *rules;   /* what it compiles to; NULL is closed */
    json_t *idle;    /* NULL is the default */
    json_t *secrets; /* names of the project's */
    json_t *volumes; /* [{volume, mount, read_only}]; control checks the paths and the counts */
    const struct port_setting *ports;
    int64_t lifetime_ms;
    int64_t room_wait_ms; /* how long it may stand in line */
    bool needs_unique_name;
};

/* These two return once the intent is on disk and then either the operation has ended or wait_ms
 * has passed; *ret is the operation as it then stands. Passing the wait here is faster than
 * control_get_operation afterwards. A repeat gives the first request's operation. */
int control_create(struct control *control, const struct caller *caller,
                   const struct sandbox_request *request, const struct idempotency *idempotency,
                   int wait_ms, struct operation_record *ret, struct error *err);

struct action_request {
    const char *sandbox;
    enum operation_kind kind; /* from OPERATION_PAUSE to OPERATION_RESTORE */
    bool cold;                /* of a wake: boot from the disk alone */
    bool force;               /* of a delete: wait for nothing */
    int64_t room_wait_ms;
    bool may_recover;  /* of a start: from an older state, if its node is lost */
    const char *cause; /* if control acts by itself */
};

/* Whether the action applies is judged when its turn comes: if not, the operation fails. */
int control_act(struct control *control, const struct caller *caller,
                const struct action_request *request, const struct idempotency *idempotency,
                int wait_ms, struct operation_record *ret, struct error *err);

/* What is NULL or false stays as it is. */
struct update_request {
    const char *sandbox;
    json_t *metadata; /* replaces */
    bool sets_policy; /* to these two, as in a create */
    json_t *policy;
    json_t *rules;
    json_t *idle;
    const char *expected_tag; /* refuse it unless the policy has this one */
};

/* A quoted digest that changes with the policy, which may be NULL. The caller frees it. */
char *policy_tag(const json_t *policy);

/* The change shows, and the operation ends, once the node enforces it. */
int control_update(struct control *control, const struct caller *caller,
                   const struct update_request *request, const struct idempotency *idempotency,
                   int wait_ms, struct operation_record *ret, struct error *err);

/* Replaces the idle policy with this timeout, counted from now. The idle action is kept. */
int control_set_timeout(struct control *control, const struct caller *caller, const char *sandbox,
                        int64_t timeout_ms, const struct idempotency *idempotency,
                        struct sandbox_record *ret, struct error *err);

/* The node's sandbox.stats, of a running or paused sandbox. It neither wakes it nor keeps it
 * awake. */
int control_stats(struct control *control, const struct caller *caller, const char *sandbox,
                  json_t **ret, struct error *err);

/* Waits up to wait_ms for the operation to end. Running out of time is no error. */
int control_get_operation(struct control *control, const struct caller *caller, const char *id,
                          int wait_ms, struct operation_record *ret, struct error *err);
/* An array of {operation, kind, sequence, type, state, created_at_ms} with sequences above after;
 * they count from 1. The types are created, claimed, requeued, and last completed, failed or
 * canceled. Waits up to wait_ms for there to be one, unless the operation has ended. */
int control_operation_events(struct control *control, const struct caller *caller, const char *id,
                             int64_t after, int wait_ms, json_t **ret, struct error *err);
/* The same for all of a sandbox's operations, up to 1,000 at a time, in one sequence. After a
 * deleted sandbox's last one comes sandbox_not_found. */
int control_lifecycle_events(struct control *control, const struct caller *caller,
                             const char *sandbox, int64_t after, int wait_ms, json_t **ret,
                             struct error *err);

int control_get(struct control *control, const struct caller *caller, const char *id,
                struct sandbox_record *ret, struct error *err);
/* The state alone; SANDBOX_DELETED if there is no such sandbox. */
enum sandbox_state control_state_of(struct control *control, const struct caller *caller,
                                    const char *id);

/* The project's changes of state, as in server/store/state_changes.h. sandbox may be NULL. */
int control_state_changes(struct control *control, const struct caller *caller, const char *sandbox,
                          int64_t after, size_t limit, json_t **ret, struct error *err);

/* Newest first. A page ends early at about 8 MiB. */
int control_list(struct control *control, const struct caller *caller,
                 const struct list_query *query, struct sandbox_page *ret, struct error *err);
