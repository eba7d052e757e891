/* What the store keeps, as control and the API dialects see it. Ids are bare UUIDs. Times are
 * wall-clock milliseconds, and 0 means "not yet". A record starts as {0}. One that has an arena
 * keeps there what it points to, and is freed by its auto_ attribute. */
#pragma once

#include "lib/base/uuid.h"
#include "protocol/guest_calls/process.h"
#include "protocol/images/size.h"
#include "protocol/store/sandbox_settings.h"

#define PROJECT_SIZE 64
#define WORD_SIZE 48
#define CLASS_SIZE 256

/* For an id that is known to be a bare UUID, or empty. */
static inline struct uuid id_of_text(const char *text)
{
    struct uuid id = {0};

    (void)text_set(id.text, sizeof(id.text), text);
    return id;
}

/* Where a sandbox's present state is. The column sandboxes.custody holds these numbers. */
enum state_location {
    LOCATION_NODE,
    LOCATION_BOTH,
    LOCATION_BUCKET, /* a node that it is assigned to has yet to fetch it */
};

struct sandbox_record {
    struct uuid id;
    char project[PROJECT_SIZE];
    const char *name; /* or NULL */
    enum sandbox_state state;
    char reason[WORD_SIZE]; /* empty unless something other than a call brought the state about */
    const char *message;    /* the same for people, or NULL */
    const char *template;   /* as it was asked for */
    const char *template_digest;
    struct sandbox_size requested;
    struct sandbox_size effective;
    char vmm[WORD_SIZE];
    char accel[WORD_SIZE];
    struct sandbox_settings settings; /* its metadata is always set */
    struct snapshot_schedule snapshot_schedule;
    /* The snapshot that it was forked from, and that snapshot's sandbox. Either may have been
     * deleted. Both are empty if it comes from its template. */
    struct uuid origin;
    struct uuid origin_sandbox;
    int64_t active_at_ms[ACTIVITY_COUNT];
    struct uuid node; /* empty on a lone host */
    enum state_location location;
    int64_t copied_at_ms; /* when a state of it last went into the bucket */
    int64_t created_at_ms;
    int64_t updated_at_ms;
    struct arena arena;
};

struct sandbox_page {
    struct sandbox_record *items;
    size_t count;
    bool more; /* the last item's id is then the next page's cursor */
};

struct operation_record {
    struct uuid id;
    union {
        struct uuid target;
        struct uuid sandbox;
        struct uuid volume; /* if operation_is_on_volume */
    };
    struct uuid snapshot; /* that it takes, forks from or rolls back to; else empty */
    char project[PROJECT_SIZE];
    enum operation_kind kind;
    enum operation_state state;
    enum sandbox_state result; /* where it left the sandbox, once it has ended */
    struct error failure;      /* of one that failed or was canceled */
    int64_t created_at_ms;
    int64_t started_at_ms;
    int64_t completed_at_ms;
    int64_t updated_at_ms;
};

static inline bool operation_has_ended(const struct operation_record *operation)
{
    return operation->state != OPERATION_QUEUED && operation->state != OPERATION_RUNNING;
}

static inline bool operation_is_on_volume(const struct operation_record *operation)
{
    return operation->kind == OPERATION_CREATE_VOLUME || operation->kind == OPERATION_DELETE_VOLUME;
}

struct snapshot_record {
    struct uuid id;
    struct uuid sandbox; /* which may have been deleted */
    struct uuid origin;  /* that sandbox's, or empty */
    char project[PROJECT_SIZE];
    const char *name; /* or NULL */
    enum snapshot_kind kind;
    enum snapshot_state state;
    const char *failure; /* why it failed, or NULL */
    bool deleted;        /* never in what control returns */
    int64_t size_bytes;
    const char *template;
    const char *template_digest;
    struct sandbox_size requested;
    struct sandbox_size effective;
    int64_t created_at_ms;
    struct uuid node; /* that took it */
    int64_t copied_at_ms;
    char host_class[CLASS_SIZE]; /* known once it is copied */
    struct arena arena;
};

struct snapshot_page {
    struct snapshot_record *items;
    size_t count;
    bool more;
};

/* A sandbox that has a volume mounted. */
struct volume_holder {
    struct uuid sandbox;
    const char *mount;
    bool read_only;
};

struct volume_holder_list {
    LIST_MEMBERS(struct volume_holder);
};

struct volume_record {
    struct uuid id;
    char project[PROJECT_SIZE];
    const char *name; /* or NULL */
    enum volume_state state;
    int64_t size_mib;
    struct uuid node;
    struct volume_holder_list holders;
    int64_t created_at_ms;
    int64_t updated_at_ms;
    struct arena arena;
};

struct volume_page {
    struct volume_record *items;
    size_t count;
    bool more;
};

/* The right to attach to one process, or to one port. A command's first session has the process's
 * id. */
struct session_record {
    struct uuid id;
    struct uuid process;
    struct uuid sandbox;
    char project[PROJECT_SIZE];
    int port;                 /* or 0 */
    char protocol[WORD_SIZE]; /* of a port: http, tcp or cdp */
    bool pty;
    bool has_stdin;
    bool started;
    const struct process_spec *start; /* NULL once the process has started */
    int64_t created_at_ms;
    int64_t expires_at_ms;
    struct uuid token; /* the API token that made it, as in a struct credential */
    struct arena arena;
};

/* One of a session's tokens. */
struct attach_record {
    struct uuid session;
    struct uuid token; /* the API token that fetched it */
    int64_t expires_at_ms;
};

/* A step in an operation's life. */
struct operation_event {
    int64_t sequence;
    struct uuid operation;
    enum operation_kind kind;
    const char *type;  /* created, claimed, requeued; and last completed, failed or canceled */
    const char *state; /* of the sandbox at the time; NULL for a volume */
    int64_t created_at_ms;
};

struct operation_event_list {
    LIST_MEMBERS(struct operation_event);
};

struct state_change {
    int64_t sequence; /* about its time in microseconds */
    struct uuid sandbox;
    const char *name; /* or NULL */
    enum sandbox_state state;
    const char *reason;  /* or empty */
    const char *message; /* or NULL */
    int64_t created_at_ms;
};

struct state_change_list {
    LIST_MEMBERS(struct state_change);
};

/* A sandbox or a snapshot in a family tree. */
struct relative {
    struct uuid id;
    bool is_snapshot;
    const char *name; /* or NULL */
    const char *kind; /* the name of a snapshot's kind; NULL for a sandbox */
    const char *state;
    struct uuid parent; /* a sandbox's origin or a snapshot's sandbox; or empty */
    bool deleted;
    int64_t created_at_ms;
};

struct relative_list {
    LIST_MEMBERS(struct relative);
};

struct sandbox_owner {
    struct uuid sandbox;
    char project[PROJECT_SIZE];
};

struct sandbox_owner_list {
    LIST_MEMBERS(struct sandbox_owner);
};

#define auto_sandbox_record __attribute__((cleanup(sandbox_record_free)))
#define auto_sandbox_page __attribute__((cleanup(sandbox_page_free)))
#define auto_snapshot_record __attribute__((cleanup(snapshot_record_free)))
#define auto_snapshot_page __attribute__((cleanup(snapshot_page_free)))
#define auto_volume_record __attribute__((cleanup(volume_record_free)))
#define auto_volume_page __attribute__((cleanup(volume_page_free)))
#define auto_session_record __attribute__((cleanup(session_record_free)))

void sandbox_record_free(struct sandbox_record *sandbox);
void sandbox_page_free(struct sandbox_page *page);
void snapshot_record_free(struct snapshot_record *snapshot);
void snapshot_page_free(struct snapshot_page *page);
void volume_record_free(struct volume_record *volume);
void volume_page_free(struct volume_page *page);
void session_record_free(struct session_record *session);
