/* What a sandbox's owner sets. A request, the sandbox's row, its snapshots and the API's view of it
 * all hold this one struct.
 *
 * To add a setting, add a member here, a field to the schema in sandbox_settings.c, and a column
 * of the field's name in a new migration of server/store/schema.c. The store and control then keep
 * it, forks inherit it, and a fork's or an update's request can replace it. */
#pragma once

#include "protocol/node/machine.h"
#include "protocol/policy/rules.h"
#include "protocol/store/idle_policy.h"

/* Any member may be unset, and its column is then null. */
struct sandbox_settings {
    struct opaque policy; /* the network policy as the client wrote it */
    struct opaque metadata;
    struct idle_policy idle;
    struct volume_mount_list volumes;
    struct text_list secrets; /* names of the project's secrets */
    int64_t lifetime_ms;      /* the sandbox is deleted so long after its create */
};

/* All that a fork inherits; the column snapshots.heritage. The API shows neither env nor rules, so
 * they are read only when a node or a snapshot needs them. */
struct inherited_settings {
    struct text_map env;
    struct rule_list rules; /* what settings.policy compiles to; unset is a closed network */
    struct sandbox_settings settings;
};

/* The column sandboxes.schedule, for periodic snapshots. It is zero if there are none. */
struct snapshot_schedule {
    int64_t interval_ms;
    int64_t keep;
};

/* A change to a sandbox's row. */
struct sandbox_changes {
    struct sandbox_settings settings; /* each member that is set replaces the sandbox's */
    /* settings.policy and rules replace the sandbox's even if they are unset. */
    bool sets_policy;
    struct rule_list rules;
    bool sets_schedule;
    struct snapshot_schedule schedule;
};

MESSAGE(sandbox_settings);
MESSAGE(inherited_settings);
MESSAGE(snapshot_schedule);
MESSAGE(sandbox_changes);

/* Replaces each member of into that is set in from. into then borrows from from. */
void sandbox_settings_overlay(struct sandbox_settings *into, const struct sandbox_settings *from);

/* Whether the metadata has each label. A value that is not text is compared as JSON. */
bool sandbox_settings_have_labels(const struct sandbox_settings *settings, struct text_map labels);
