/* The node's table of sandboxes, and the report that it gives of each. */
#pragma once

#include <sys/queue.h>

#include "node/pool/capacity.h"
#include "node/sandbox/keeper_client.h"
#include "protocol/node/documents.h"
#include "protocol/node/sandbox_calls.h"

struct sandbox {
    struct uuid id;
    const struct node *node;

    /* This is held from sandbox_acquire to sandbox_release, and guards what follows. dir, record
     * and arena last only that long, so the record may borrow from the call that holds the sandbox.
     */
    pthread_mutex_t busy;
    int dir;
    struct sandbox_document *record; /* NULL until it is loaded */
    struct arena arena;
    struct capacity_share share;
    int64_t recent_adoptions_since;
    int recent_adoptions;
    int keeper;
    char condition[32]; /* the last that its keeper reported */
    bool awaits_adoption;

    /* These change only under both that lock and the table's, so either is enough to read them. */
    enum sandbox_state state; /* SANDBOX_DELETED if the node has no such sandbox */
    struct sandbox_report report;
    struct arena report_arena;

    /* The table's lock guards these. */
    int users;
    TAILQ_ENTRY(sandbox) by_revision;
};

static inline bool sandbox_exists(const struct sandbox *sandbox)
{
    return sandbox->state != SANDBOX_DELETED;
}

static inline bool sandbox_is_live(const struct sandbox *sandbox)
{
    return sandbox->state == SANDBOX_RUNNING || sandbox->state == SANDBOX_PAUSED;
}

int sandbox_table_start(const struct node *node, struct error *err);

/* Waits until no other call holds the sandbox, and then holds it. It need not exist. */
struct sandbox *sandbox_acquire(const struct node *node, const struct uuid *id);
/* The same, but it gives NULL if that takes longer. */
struct sandbox *sandbox_acquire_within(const struct node *node, const struct uuid *id,
                                       int patience_ms);
/* The same, but a call that holds the sandbox for long is cut short by killing the keeper. */
struct sandbox *sandbox_seize(const struct node *node, const struct uuid *id);
/* The same for a sandbox that must exist and have a readable record. */
int sandbox_acquire_existing(const struct node *node, const struct uuid *id, struct sandbox **ret,
                             struct error *err);
void sandbox_release(struct sandbox **sandbox);
#define auto_sandbox __attribute__((cleanup(sandbox_release)))

void sandbox_kill_keeper(const struct node *node, const struct uuid *id);

/* Refuses an empty id, which a request has if it lacks the member of that name. */
int require_id(const struct uuid *id, const char *member, struct error *err);

/* The record of a new sandbox. It borrows from both. */
struct sandbox_document sandbox_new_record(const struct create_request *request,
                                           const struct machine *machine);
int sandbox_read_record(int dir, struct arena *arena, struct sandbox_document *ret,
                        struct error *err);
int sandbox_load_record(struct sandbox *sandbox, struct error *err);
int sandbox_save_record(struct sandbox *sandbox, struct error *err);

/* Sets the state, and tells every node.watch. */
void sandbox_publish(struct sandbox *sandbox, enum sandbox_state state, const char *reason,
                     const char *message);
/* Refuses, with REASON_WRONG_STATE, a sandbox that exists and has any other revision. */
int sandbox_check_revision(const struct sandbox *sandbox, struct optional_integer revision,
                           struct error *err);

/* Waits until there is a report newer than *revision. Gives all such reports, the oldest first, and
 * moves *revision past them. */
struct sandbox_report_list sandbox_changes_since(int64_t *revision, int timeout_ms,
                                                 struct arena *arena);
struct uuid_list sandbox_live_ids(struct arena *arena);
/* This includes those that are still being made. */
struct uuid_list sandbox_all_ids(struct arena *arena);
