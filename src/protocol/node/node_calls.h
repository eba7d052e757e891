/* Calls about a node as a whole. */
#pragma once

#include "protocol/node/sandbox_calls.h"
#include "protocol/vmm/protection.h"

/* What any request to a node may have beside its own fields. The node checks it for every call. */
struct call_scope {
    const char *project;
    /* The end of the calling replica's own lease, on the node's clock. A later call is fenced. */
    struct optional_integer valid_until_ms;
};

struct node_capacity {
    int64_t live_sandboxes, max_sandboxes;
    int64_t promised_mib, max_memory_mib;
    int64_t room_mib; /* free memory beyond the reserve; may be negative */
    bool ample;       /* there is room even for what can wait */
    bool leaving;
    const char *shortage; /* why no VM may start now, or NULL */
};

struct node_info {
    const char *vmm, *accel, *vmm_version;
    int64_t pool_ready, pool_size;
    struct uuid node; /* lasts as long as the node's folder */
    struct uuid run;  /* lasts as long as its process */
    const char *name;
    struct node_capacity capacity;
    int64_t clock_ms; /* the node's CLOCK_BOOTTIME */

    /* Only under berth node: the boot that the clock belongs to, and the end of the lease. */
    struct uuid boot;
    struct optional_integer until_ms;

    /* Only with a bucket. */
    struct optional_integer orphans; /* how many are yet to be uploaded */
    struct text_list templates;      /* the digests of those whose images are on the node */
    struct vmm_host host;
    const char *host_class; /* see protocol/host_class.h */

    /* Only in a reply to node.lease: the highest that the node has been told. */
    struct optional_integer heartbeat;
};

/* Each further one on the same connection, sent as a bare message, gets another reply. */
struct lease_grant {
    int64_t until_ms;  /* on the node's clock; a lease is never shortened */
    const char *boot;  /* if given, it must be the node's */
    int64_t heartbeat; /* of the cluster's database; see node/remote/heartbeat.h */
    struct optional_integer
        store_every_ms; /* how often the node puts the heartbeat in the bucket */
};

struct node_runtime {
    struct vmm_build vmm; /* of new VMs */
    struct protection_list protections;
};

/* After this reply comes a bare sandbox_report for each change. */
struct watch_reply {
    struct sandbox_report_list sandboxes;
};

struct node_storage_request {
    const char *project; /* whose templates are named */
};

struct node_filesystem {
    const char *type;
    bool reflinks;
    int64_t total_bytes, free_bytes;
};

/* docs/protocols.md lists the kinds, and docs/storage.md says how bytes are counted. */
struct node_storage_item {
    const char *kind, *id;
    int64_t bytes, exclusive_bytes;
};

struct node_storage {
    struct node_filesystem filesystem;
    struct {
        LIST_MEMBERS(struct node_storage_item);
    } items;
};

struct node_collect_request {
    /* With a bucket, stored snapshots and templates' images that the node has not used for this
     * long are evicted. The default is an hour. */
    struct optional_integer unused_ms;
};

struct node_collect_reply {
    int64_t freed_bytes;
};

struct node_check_request {
    bool repair;
};

struct node_finding {
    const char *path, *problem;
    bool repaired;
};

struct node_finding_list {
    LIST_MEMBERS(struct node_finding);
};

struct node_check_reply {
    struct node_finding_list findings;
    struct uuid_list sandboxes, snapshots, volumes;
};

MESSAGE(call_scope);
MESSAGE(node_capacity);
MESSAGE(node_info);
MESSAGE(lease_grant);
MESSAGE(node_runtime);
MESSAGE(watch_reply);
MESSAGE(node_storage_request);
MESSAGE(node_filesystem);
MESSAGE(node_storage_item);
MESSAGE(node_storage);
MESSAGE(node_collect_request);
MESSAGE(node_collect_reply);
MESSAGE(node_check_request);
MESSAGE(node_finding);
MESSAGE(node_check_reply);

CALL_TYPES(NODE_INFO, node_info, empty, node_info);
CALL_TYPES(NODE_RUNTIME, node_runtime, empty, node_runtime);
CALL_TYPES(NODE_LEASE, node_lease, lease_grant, node_info);
/* Suspends every sandbox with the cause host_shutdown, and starts no more VMs. */
CALL_TYPES(NODE_LEAVE, node_leave, empty, empty);
CALL_TYPES(NODE_WATCH, node_watch, empty, watch_reply);
/* Empties the warm pool and keeps it empty, before a shutdown. */
CALL_TYPES(NODE_DRAIN, node_drain, empty, empty);
CALL_TYPES(NODE_STORAGE, node_storage, node_storage_request, node_storage);
CALL_TYPES(NODE_COLLECT, node_collect, node_collect_request, node_collect_reply);
/* Fills staged/ with a copy of the node's folder in which each VM is suspended. It replies twice:
 * when the moment that the copy shows is set, and when the copy is whole. */
CALL_TYPES(NODE_STAGE, node_stage, empty, empty);
CALL_TYPES(NODE_CHECK, node_check, node_check_request, node_check_reply);
