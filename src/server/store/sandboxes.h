/* The table sandboxes. A deleted sandbox keeps a bare row for a week, so that control can tell it
 * from one that it has never known. */
#pragma once

#include "server/store/store.h"

/* The part of a sandbox's row that changes with its state. */
struct sandbox_status {
    struct uuid id;
    char project[PROJECT_SIZE];
    enum sandbox_state state;     /* as clients see it */
    enum sandbox_state desired;   /* where the last operation left it; deleted once that is asked */
    enum sandbox_state observed;  /* as its node last reported it */
    int64_t revision;             /* of that report */
    bool busy;                    /* an operation is running, */
    enum operation_kind activity; /* of this kind */
    bool holds_vm;
    char reason[WORD_SIZE];
    char message[768];
    char vmm[WORD_SIZE];
    char accel[WORD_SIZE];
    struct uuid node;   /* these two are empty on a lone host */
    struct uuid worker; /* the replica that runs its operation */
    enum state_location location;
};

struct usage {
    int64_t sandboxes;
    int64_t memory_mib;
};

enum sandbox_set {
    SANDBOXES_CREATED,    /* those that the node should have */
    SANDBOXES_HOLDING_VM, /* or about to */
    SANDBOXES_UNSETTLED,  /* with an unfinished operation, or stopped though they should run */
    SANDBOXES_IDLE_DUE,   /* whose idle policy is to be looked at now */
    SANDBOXES_SNAPSHOT_DUE,
    SANDBOXES_OUTLIVED,  /* past their maximum lifetime */
    SANDBOXES_WITH_WORK, /* with an unfinished operation or a lost VM; this one uses indexes */
    SANDBOXES_EVICTED,   /* the one that was evicted first comes first */
};

struct sandbox_revision {
    struct uuid id;
    int64_t revision;
};

struct sandbox_revision_list {
    LIST_MEMBERS(struct sandbox_revision);
};

/* The new sandbox is creating, and holds a VM. */
int store_add_sandbox(struct store *store, const struct sandbox_record *sandbox,
                      struct text_map env, struct rule_list rules, struct error *err);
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
/* Of all projects. */
int store_survey(struct store *store, enum sandbox_set set, struct arena *arena,
                 struct sandbox_revision_list *ret, struct error *err);
/* The sandboxes that a node of a cluster should have. */
int store_survey_node(struct store *store, const char *node, struct arena *arena,
                      struct sandbox_revision_list *ret, struct error *err);
/* Of that sandbox, or with NULL of all that hold a VM. */
int store_list_owners(struct store *store, const char *id, struct arena *arena,
                      struct sandbox_owner_list *ret, struct error *err);
