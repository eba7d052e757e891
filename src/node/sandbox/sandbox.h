/* The node's table of sandboxes, and the status that it shows of each. */
#pragma once

#include <sys/queue.h>

#include "node/sandbox/keeper_client.h"

/* {format, project, machine, identity: {hostname, env}, rules, secrets, rollback?}. A folder
 * without it is half made or half deleted. */
#define SANDBOX_RECORD "sandbox.json"
#define RECORD_FORMAT 1

enum sandbox_state {
    STATE_ABSENT,
    STATE_RUNNING,
    STATE_PAUSED,
    STATE_SUSPENDED,
    STATE_STOPPED,
    STATE_FAILED
};

struct sandbox {
    struct uuid id;
    const struct node *node;

    /* Held from sandbox_acquire to sandbox_release; dir and record are open only then. */
    pthread_mutex_t busy;
    int dir;
    json_t *record;
    enum sandbox_state state;
    int64_t admitted_mib;
    bool is_starting;
    int64_t recent_adoptions_since;
    int recent_adoptions;
    int keeper;
    char condition[32]; /* the last that its keeper reported */
    bool awaits_adoption;

    /* Under the table's lock. */
    int users;
    json_t *status;
    TAILQ_ENTRY(sandbox) by_revision;
};

int sandbox_table_start(const struct node *node, struct error *err);

/* Waits until no other call has the sandbox. One that does not exist comes back as STATE_ABSENT. */
struct sandbox *sandbox_acquire(const struct node *node, const struct uuid *id);
/* The same, but NULL if that takes longer. */
struct sandbox *sandbox_acquire_within(const struct node *node, const struct uuid *id,
                                       int patience_ms);
/* The same, but a call that holds the sandbox for long is cut short by killing the keeper. */
struct sandbox *sandbox_seize(const struct node *node, const struct uuid *id);
void sandbox_kill_keeper(const struct node *node, const struct uuid *id);
void sandbox_release(struct sandbox **sandbox);
#define auto_sandbox __attribute__((cleanup(sandbox_release)))

/* Reads the id in request[key]. */
int request_id(const json_t *request, const char *key, struct uuid *ret, struct error *err);
/* Acquires the request's sandbox, which must exist and have a readable record. */
int sandbox_acquire_existing(const struct node *node, const json_t *request, struct sandbox **ret,
                             struct error *err);

int sandbox_load_record(struct sandbox *sandbox, struct error *err);
int sandbox_save_record(struct sandbox *sandbox, struct error *err);

static inline json_t *sandbox_machine(const struct sandbox *sandbox)
{
    return json_object_get(sandbox->record, "machine");
}

static inline bool sandbox_is_live(const struct sandbox *sandbox)
{
    return sandbox->state == STATE_RUNNING || sandbox->state == STATE_PAUSED;
}

/* Sets the state and tells the watchers. */
void sandbox_publish(struct sandbox *sandbox, enum sandbox_state state, const char *reason,
                     const char *message);
json_t *sandbox_status(struct sandbox *sandbox);
const char *state_word(enum sandbox_state state);

/* The statuses newer than *revision, oldest first, and moves it on. Waits until there is one. */
json_t *sandbox_changes_since(int64_t *revision, int timeout_ms);
json_t *sandbox_live_ids(void);
/* With those that are still being made. */
json_t *sandbox_all_ids(void);
