/* Sandboxes, and the operations that change them. One sandbox's operations run in order. */
#pragma once

#include "protocol/api/limits.h"
#include "protocol/store/policy_tag.h"
#include "server/control/core/idempotency.h"
#include "server/control/operations/await.h"
#include "server/control/resources/guest_calls.h"
#include "server/control/resources/idle.h"
#include "server/store/ports.h"

/* All but the template may be unset. */
struct sandbox_request {
    const char *template; /* NAME, NAME:TAG or NAME@sha256:PREFIX */
    const char *name;
    struct sandbox_size size;
    struct text_map env;
    struct rule_list rules; /* what settings.policy compiles to; unset is a closed network */
    struct sandbox_settings settings; /* control checks the idle policy and the volumes */
    const struct port_setting *ports;
    int64_t room_wait_ms; /* how long the create may stand in the capacity queue */
    bool needs_unique_name;
};

/* This and each call below that gives an operation returns once the operation is on disk and has
 * either ended or taken wait_ms. *ret is the operation as it then stands. Passing the wait here is
 * faster than calling control_get_operation afterwards. A repeat gives the first request's
 * operation. */
int control_create(struct control *control, const struct caller *caller,
                   const struct sandbox_request *request, const struct idempotency *idempotency,
                   int wait_ms, struct operation_record *ret, struct error *err);

struct action_request {
    const char *sandbox;
    enum operation_kind kind; /* from OPERATION_PAUSE to OPERATION_RESTORE */
    bool cold;                /* of a wake: boot from the disk alone */
    bool force;               /* of a delete: wait for nothing */
    int64_t room_wait_ms;
    bool may_recover; /* of a start: from an older state, if its node is lost */
};

/* Whether the action applies is judged when its turn comes: if not, the operation fails. */
int control_act(struct control *control, const struct caller *caller,
                const struct action_request *request, const struct idempotency *idempotency,
                int wait_ms, struct operation_record *ret, struct error *err);

struct update_request {
    const char *sandbox;
    struct sandbox_changes changes; /* of neither the volumes, the secrets nor the lifetime */
    const char *expected_tag; /* if given, the policy's present tag: protocol/store/policy_tag.h */
};

/* The change shows, and the operation ends, once the node enforces it. */
int control_update(struct control *control, const struct caller *caller,
                   const struct update_request *request, const struct idempotency *idempotency,
                   int wait_ms, struct operation_record *ret, struct error *err);

/* An operation's events whose sequences are above after; they count from 1. Waits up to wait_ms for
 * there to be one, unless the operation has ended. */
int control_operation_events(struct control *control, const struct caller *caller, const char *id,
                             int64_t after, int wait_ms, struct arena *arena,
                             struct operation_event_list *ret, struct error *err);
/* The same for all of a sandbox's operations, up to 1,000 at a time, in one sequence. After a
 * deleted sandbox's last event comes sandbox_not_found. */
int control_lifecycle_events(struct control *control, const struct caller *caller,
                             const char *sandbox, int64_t after, int wait_ms, struct arena *arena,
                             struct operation_event_list *ret, struct error *err);

int control_get(struct control *control, const struct caller *caller, const char *id,
                struct sandbox_record *ret, struct error *err);
/* The state alone; SANDBOX_DELETED if there is no such sandbox. */
enum sandbox_state control_state_of(struct control *control, const struct caller *caller,
                                    const char *id);

/* The project's changes of state, oldest first. sandbox may be NULL. */
int control_state_changes(struct control *control, const struct caller *caller, const char *sandbox,
                          int64_t after, size_t limit, struct arena *arena,
                          struct state_change_list *ret, struct error *err);

/* Newest first. A page ends early at about 8 MiB. */
int control_list(struct control *control, const struct caller *caller,
                 const struct list_query *query, struct sandbox_page *ret, struct error *err);
