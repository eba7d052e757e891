/* The native API's requests that make and change sandboxes, and its view of one. */
#pragma once

#include "protocol/api/page.h"
#include "protocol/api/resources.h"
#include "protocol/store/sandbox_settings.h"

/* In a body, a member that is zero is left out. */

/* POST /v1/sandboxes */
struct create_body {
    const char *template, *runtime, *name;
    bool unique_name;
    struct resources_body resources;
    struct text_map env;
    /* Of settings.idle, a client sets auto_lifecycle, or else timeout_ms and the idle_action here.
     * The server's reader derives the rest. */
    struct sandbox_settings settings;
    const char *idle_action;
    int64_t wait_for_room_ms;
};

/* POST /v1/sandboxes/{id}:fork and POST /v1/snapshots/{id}:fork */
struct fork_body {
    bool network_closed;
    int64_t count;
    const char *name;
    bool unique_name;
    struct text_map env;
    struct sandbox_settings settings; /* only its metadata, lifetime_ms and policy */
    int64_t wait_for_room_ms;
};

#define INHERIT_MODE "inherit_template_default"

struct setting_change {
    const char *mode;     /* "set" or INHERIT_MODE; NULL leaves the setting alone */
    struct opaque policy; /* to set */
};

/* PATCH /v1/sandboxes/{id} */
struct update_body {
    /* A client sets only the metadata here. The server's reader adds the idle policy. */
    struct sandbox_settings settings;
    struct setting_change auto_lifecycle, network_policy;
};

/* POST /v1/sandboxes/{id}:wake */
struct wake_body {
    bool cold;
    int64_t wait_for_room_ms;
};

/* POST /v1/sandboxes/{id}:set_timeout */
struct timeout_body {
    int64_t timeout_ms;
};

/* POST /v1/sandboxes/{id}/network-policy:allow */
struct allow_body {
    const char *destination;
};

MESSAGE(create_body);
MESSAGE(fork_body);
MESSAGE(setting_change);
MESSAGE(update_body);
MESSAGE(wake_body);
MESSAGE(timeout_body);
MESSAGE(allow_body);

/* In a view, what is NULL or 0 is shown as null. */

struct condition_view {
    const char *condition_type, *status, *reason, *message;
};

struct schedule_view {
    int64_t interval_ms, keep;
};

struct sandbox_view {
    const char *id, *name;
    struct sandbox_settings settings; /* of its idle policy, only timeout_ms and auto_lifecycle */
    const char *state, *state_reason, *state_message, *failure_code;
    struct {
        LIST_MEMBERS(struct condition_view);
    } conditions;
    const char *template, *template_digest, *runtime, *accel;
    struct resources_view resources, effective_resources;
    int64_t expires_at_ms;
    const char *idle_action;
    const char *node_id, *stored_in;
    int64_t last_stored_at_ms, ends_at_ms;
    const char *origin_snapshot_id, *origin_sandbox_id;
    struct schedule_view snapshot_schedule;
    int64_t created_at_ms, updated_at_ms;
    struct opaque whole;
};

struct timeout_view {
    const char *sandbox_id;
    int64_t idle_timeout_ms, expires_at_ms;
};

MESSAGE(condition_view);
MESSAGE(schedule_view);
MESSAGE(sandbox_view);
MESSAGE(timeout_view);
PAGE_OF(sandbox_view);
