/* Calls between berth's host processes: one connection for each call, framed as channel.h says.
 *
 * The caller sends one request. The callee answers {"result": {...}} or {"error": {code, reason,
 * text}}. Streaming calls go on from there; docs/protocols.md says how. calls.def lists the calls,
 * and CALL_TYPES, beside each call's structs, says what it takes and gives. */
#pragma once

#include "protocol/channel.h"

enum call_id {
    CALL_UNKNOWN,
#define CALL(id, name, flags) CALL_##id,
#include "protocol/calls.def"
#undef CALL
    CALL_COUNT
};

enum call_flag {
    TO_NODE = 1,         /* control asks, and the node answers */
    TO_KEEPER = 2,       /* control asks, and the node hands the connection to the keeper */
    FROM_NODE = 4,       /* the node asks a keeper */
    WORKS_OFFLINE = 8,   /* it needs no guest, so the node answers for a sandbox with no keeper */
    NEEDS_LEASE = 16,    /* it runs a VM, so a cluster's node refuses it while it has no lease */
    CANCELS_UPLOAD = 32, /* it does not wait for an upload of its sandbox to the bucket */
    HOLDS_JOB = 64,      /* it lasts as long as an import or a build */
    PART_OF_JOB = 128,   /* what it pins stays pinned until its project's present jobs end */
};

/* The name that is spoken and stored. */
const char *call_name(enum call_id id);
enum call_id call_id_of(const char *name);
bool call_has(enum call_id id, enum call_flag flag);

#define RPC_EXTRA_LIMIT 3

/* A call as its caller holds it: the request, and where the reply goes. All is borrowed. */
struct rpc {
    enum call_id id;
    struct message request, reply;
    struct arena *arena; /* for the reply; NULL will do if that has no text or list */
    struct message extras[RPC_EXTRA_LIMIT];
};

/* Defines rpc_NAME(request, arena, ret). The request and ret may be NULL. */
#define CALL_TYPES(id, name, request_type, reply_type)                                             \
    GENERATED struct rpc rpc_##name(const struct request_type *request, struct arena *arena,       \
                                    struct reply_type *ret)                                        \
    {                                                                                              \
        return (struct rpc){CALL_##id, request_type##_message(request), reply_type##_target(ret),  \
                            arena};                                                                \
    }                                                                                              \
    struct rpc

/* The same call with more fields in its request, such as the sandbox that it is for. */
struct rpc rpc_with(struct rpc rpc, struct message extra);

int rpc_send(int fd, struct rpc rpc, struct error *err);
int rpc_await(int fd, struct rpc rpc, int timeout_ms, struct error *err);
int rpc_call(int fd, struct rpc rpc, int timeout_ms, struct error *err);

/* A call as its callee holds it. A handler sets the result, or replies by itself and streams. */
struct call {
    int fd; /* borrowed */
    enum call_id id;
    const char *name;   /* as it was spoken, even if the id is CALL_UNKNOWN */
    struct arena arena; /* freed when the call ends */
    bool replied;
    struct json_t *request, *result; /* only protocol/ looks into these */
};

#define auto_call __attribute__((cleanup(call_free)))

/* Reads the request of a new connection. */
int call_take(int fd, struct call *ret, struct error *err);
/* The call that a callee would get for this rpc, to serve it within one process. */
struct call call_of_rpc(int fd, struct rpc rpc);
void call_free(struct call *call);

/* Decodes the request into the call's arena. Several structs may each take their fields from it. */
int call_decode(struct call *call, struct message ret, struct error *err);
/* Lays more fields over the request, for a call that is then forwarded. */
void call_amend(struct call *call, struct message fields);
/* Sends the request to another callee as it came, with the fields of extra laid over it. */
int call_forward(const struct call *call, int fd, struct message extra, struct error *err);

/* Encodes the result, which is sent when the handler returns. Without one it is empty. */
void call_set_result(struct call *call, struct message result);
/* Sends the result now, ahead of a stream. */
int call_reply(struct call *call, struct error *err);

struct call_handler {
    enum call_id id;
    int (*run)(void *context, struct call *call, struct error *err);
};

/* A table ends with {0}. NULL if the call is not in this one. */
const struct call_handler *call_find(const struct call_handler *table, const struct call *call);
/* Runs the handler and sends its result, or its error, even in mid-stream. A NULL handler is
 * refused as an unknown call. */
int call_serve(const struct call_handler *handler, void *context, struct call *call);
/* Takes each connection's request and serves it on a thread of its own. Once in a process. */
_Noreturn void call_serve_forever(int listener, void (*serve)(struct call *call));
