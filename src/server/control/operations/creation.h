/* The rows and operations of new sandboxes and snapshots. All of this runs in an admission's
 * transaction. */
#pragma once

#include "server/control/operations/admission.h"

/* Refuses so many more VMs if a quota or a lone host has no room for them. If they wait for room,
 * it refuses them only if the capacity queue is full, or if they could never fit. */
int check_capacity(const struct admission *admission, int64_t count,
                   const struct sandbox_size *size, bool waits, struct error *err);
/* Refuses a name, which may be NULL, that a sandbox of the project has. */
int check_name_is_free(struct store *store, const char *project, const char *name,
                       struct error *err);

struct new_sandbox {
    struct sandbox_record record;
    struct text_map env;
    struct rule_list rules;
    const char *template; /* NAME@DIGEST, or NULL for a fork of record.origin */
    int64_t room_wait_ms;
};

/* Adds the sandbox, its hold on its volumes, and its create. */
int write_new_sandbox(struct store *store, const struct new_sandbox *sandbox,
                      struct operation_record *ret, struct error *err);

/* An admission's prepare for OPERATION_SNAPSHOT. Its context is a struct snapshot_record with a
 * kind and maybe a name, which this completes and adds. */
int prepare_snapshot(struct store *store, struct admission *admission, struct error *err);
/* 1 with the id of the sandbox's snapshot of this name. */
int find_snapshot_by_name(struct store *store, const struct sandbox_record *sandbox,
                          const char *name, struct uuid *ret, struct error *err);
