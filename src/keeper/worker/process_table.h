/* What the keeper holds in memory about the processes that run, or that a call still uses.
 * Everything else about a process is on disk. A pump is the thread that logs one process's output.
 * One lock guards the table and everything marked as shared. */
#pragma once

#include "keeper/worker/processes.h"
#include "lib/base/thread.h"
#include "lib/output/record.h"
#include "lib/output/sweep.h"

/* How often a call that waits looks whether its caller has left. */
#define CALLER_CHECK_MS 250

enum process_state {
    PROCESS_STARTING,
    PROCESS_RUNNING,
    PROCESS_OVER,    /* the description has its exit */
    PROCESS_REFUSED, /* it did not start: failure is set */
    PROCESS_CUT_OFF, /* the link has ended; the next keeper goes on */
};

/* A reader that follows, and how far it has come. */
struct follower {
    struct follower *next;
    uint64_t position;
};

struct process {
    struct processes *table;
    struct uuid id;
    /* Only the pump uses these. A new process starts with a request, and an adopted one with a
     * record. */
    struct buffer request;
    struct arena arena; /* for argv */
    struct text_list argv;
    struct record record;
    bool branched;
    /* The rest is shared. */
    struct process *next;
    int users;
    pthread_cond_t changed;
    enum process_state state;
    struct error failure;
    struct process_info description; /* what it points to lasts as long as the process */
    uint64_t log_end;
    struct follower *followers;
    bool held_back; /* the pump waits for a follower */
    int writer_fd;
};

struct processes {
    int dir;
    struct link *link;
    struct output_limits limits;
    pthread_mutex_t lock;
    pthread_cond_t user_left; /* a follower or a pump has gone */
    struct process *first;
    int pumps;
    bool finishing;
    bool sweeping;
    struct sweep_room room;
    int64_t last_activity_ms;
    /* The records that were written and not synced. Past UNSYNCED_LIMIT no more are noted, and the
     * whole filesystem is synced instead. */
    struct record_ids unsynced;
};

#define UNSYNCED_LIMIT 32

/* These need the lock. A new process has one user. */
struct process *process_find(struct processes *table, struct uuid id);
struct process *process_add(struct processes *table, struct uuid id);
void process_set_state(struct process *process, enum process_state state);
/* The position of the slowest follower, or UINT64_MAX. */
uint64_t process_needed_from(const struct process *process);

/* These take the lock themselves. */
void process_release(struct process **process);
void processes_note_activity(struct processes *table);
/* Counts what was stored against the sandbox's limits, and sweeps when that is due. */
void processes_account(struct processes *table, int64_t bytes, int64_t records);

#define auto_process __attribute__((cleanup(process_release)))

bool caller_has_left(int fd);
/* Like stream_receive. It waits for as long as the VM is paused, but gives up when the caller
 * leaves. */
int await_guest(struct stream *stream, int caller_fd, struct buffer *payload, struct error *err);
int caller_left_error(struct error *err);
