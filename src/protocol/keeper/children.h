/* How a keeper's monitor talks to its two confined children, the worker and the dialler.
 *
 * A child has two SOCK_SEQPACKET sockets. The monitor sends commands on the first, and the child
 * sends requests on the second. All packets are the structs below, as they lie in memory: the
 * monitor starts both children once, from its own installation.
 *
 * The monitor is root and trusts neither child. What a child sends has a fixed size, carries no
 * descriptor, and has no room for a sandbox, a path or a pid. */
#pragma once

#include "protocol/keeper/calls.h"

/* A child's one argument. It changes with any struct here, in case an upgrade falls between the
 * start of a monitor and that of its children. */
#define CHILD_PROTOCOL "1"

/* As root, a process's user and group are one of these plus its pid. The two ranges below them are
 * those of VMMs and gateways. */
#define WORKER_ID_BASE 0x72000000
#define DIALLER_ID_BASE 0x73000000
#define SIGNER_ID_BASE 0x74000000

enum child_descriptor {
    CHILD_FD_COMMANDS = 3,
    CHILD_FD_REQUESTS,
    WORKER_FD_CONSOLE, /* the pipe that the VMM and the guest's console write to */
};

/* A command's first descriptor is a socket for its one reply, unless wants_reply is false. The
 * comments name the descriptors that follow it. */
enum keeper_command_kind {
    /* To the worker, about the VMM. */
    COMMAND_ATTACH_QEMU = 1,    /* a connection to QMP */
    COMMAND_ATTACH_FIRECRACKER, /* a connection to its API */
    COMMAND_VMM_BOOT,           /* a file with a struct firecracker_cpu_config */
    COMMAND_VMM_LOAD,           /* fails with EBADMSG if the snapshot is at fault */
    COMMAND_VMM_ASK_STATE,
    COMMAND_VMM_LIMIT,
    COMMAND_VMM_PAUSE,
    COMMAND_VMM_RESUME,
    COMMAND_VMM_SAVE_DEVICES,
    COMMAND_VMM_SAVE_MEMORY, /* Firecracker writes the devices' state and the memory */
    COMMAND_VMM_OPEN_PORT,   /* a connection to Firecracker's vsock, to be joined to the agent */

    /* To the worker, about the guest. */
    COMMAND_CONNECT_LINK, /* a pipe to the agent */
    COMMAND_DISCONNECT_LINK,
    COMMAND_CHECK_LINK,      /* fails as link_trouble does */
    COMMAND_CALL_GUEST,      /* a file with the request's fields */
    COMMAND_START_PROCESSES, /* as processes_start */
    COMMAND_WARM_UP,
    COMMAND_REPORT_ACTIVITY,
    COMMAND_REPORT_GUEST_USAGE,
    COMMAND_QUOTE_CONSOLE, /* the reply's text is the end of the console's log */
    /* A file with the frame of a request, the connection that it came on, and the caller's if that
     * was handed over. The worker answers the caller, so the monitor wants no reply. */
    COMMAND_SERVE_CALL,

    /* To the dialler. */
    COMMAND_SERVE_GATEWAY, /* the control socket of a new gateway */
    COMMAND_SET_POLICY,    /* a file with a struct vm_policy */
    COMMAND_REPORT_TRAFFIC,

    /* To both: end all connections and make the logs durable. The child is killed next. */
    COMMAND_FINISH,
};

struct keeper_command {
    enum keeper_command_kind kind;
    bool wants_reply;
    int timeout_ms; /* how long the child may take */

    /* Each of the rest is for the command that its comment names. */
    struct sandbox_size size;    /* VMM_BOOT */
    bool has_under;              /* VMM_BOOT: the image lies over another */
    unsigned filled_slots;       /* VMM_LOAD: a bit for each slot that has a volume */
    struct vmm_rates rates;      /* VMM_LIMIT */
    int64_t resume_number;       /* VMM_RESUME: counts from 1 */
    bool only_changes;           /* VMM_SAVE_MEMORY */
    uint16_t operation;          /* CALL_GUEST */
    enum guest_history history;  /* START_PROCESSES */
    struct output_limits output; /* START_PROCESSES */
    bool is_claimed;             /* SERVE_CALL: the VM is a sandbox's, and not a helper */
};

/* Any bits are a valid value of these members, so flags are numbers too. */
struct keeper_result {
    int64_t is_paused; /* VMM_ASK_STATE */
    /* After a failed VMM_SAVE_MEMORY: Firecracker still knows which pages have changed. */
    int64_t knows_changes;
    /* REPORT_ACTIVITY */
    int64_t running_commands, last_command_activity_ms, open_calls, last_call_ms;
    /* REPORT_GUEST_USAGE */
    int64_t tasks, task_limit, memory_bytes, cache_bytes, disk_bytes, disk_limit;
    /* REPORT_TRAFFIC */
    int64_t tx_bytes, rx_bytes, active_connections, total_connections, denied_connections;
};

/* Answers a command or a request. It has no reason, since the node acts on those. */
struct keeper_reply {
    int64_t code; /* 0, or a positive errno */
    struct keeper_result result;
    char text[sizeof(((struct error *)NULL)->text)];
};

enum keeper_request_kind {
    /* From the worker. The first four only tell the monitor something. */
    REQUEST_NOTE_LINK_TROUBLE = 1,
    REQUEST_NOTE_HALT, /* the console says that the guest has halted */
    REQUEST_NOTE_FILESYSTEM_FAILURE,
    REQUEST_NOTE_STALL,       /* a write has found the host's disk full, and stopped the guest */
    REQUEST_OPEN_CONSOLE_LOG, /* gives a descriptor */
    REQUEST_TURN_CONSOLE_LOG, /* the same, after making the present log the older one */

    /* From the dialler. Each gives a file. That of a failed signing has the signer's complaint. */
    REQUEST_SIGN,  /* a key and a certificate from the authority of the sandbox's project */
    REQUEST_ROOTS, /* the certificates that upstream servers are verified against */

    REQUEST_KIND_END,
};

#define REQUEST_HOST_SIZE 256

/* What its kind does not use must be zero. */
struct keeper_request {
    int64_t kind;
    int64_t resume_number;        /* NOTE_STALL: that of the last COMMAND_VMM_RESUME, or 0 */
    char host[REQUEST_HOST_SIZE]; /* SIGN */
};

enum child_role {
    CHILD_WORKER,
    CHILD_DIALLER,
};

/* These two are all of the monitor's parsing of what a child sends. */

/* EPERM for a request that is not in the table of that child, or has anything that it should not.
 */
int keeper_request_parse(struct bytes packet, enum child_role sender, struct keeper_request *ret,
                         struct error *err);
/* False if it is malformed. The text loses its control characters, and no number is negative. */
must_check bool keeper_reply_parse(struct bytes packet, struct keeper_reply *ret);

/* The reply for a function's result, which is negative if cause is set. */
void keeper_reply_set(struct keeper_reply *reply, int result, const struct error *cause);
/* The reverse: 0, or the error that the reply stands for. */
int keeper_reply_error(const struct keeper_reply *reply, struct error *err);
