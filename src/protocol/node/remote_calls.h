/* Calls to a node that has a bucket. A key names one upload of a sandbox's state or of a snapshot,
 * as node/bucket/bundle.h describes. */
#pragma once

#include "protocol/node/sandbox_calls.h"

struct sandbox_store_reply {
    const char *key;
    int64_t bytes;          /* compressed, without the images and the VMM that go with it */
    const char *previous;   /* the key that it was last stored as or fetched from, or "" */
    int64_t revision;       /* of the state that was stored */
    const char *host_class; /* NULL if it has no memory */
};

struct snapshot_store_reply {
    int64_t bytes;
    const char *host_class;
};

/* Written as an object whose members are named by the keys. */
struct key_set {
    struct text_list keys;
};

/* All that control's database names in the bucket. */
struct named_bundles {
    struct text_list keys;
    struct uuid_list snapshots;
};

struct bucket_collect_request {
    struct named_bundles named;
    int64_t older_than_ms;
    /* The only whole bundles that may go. If this is NULL, all that are not named may. */
    const struct key_set *gone;
};

struct bucket_collect_reply {
    int64_t freed_bytes;
    struct key_set spared; /* the bundles that stay only because they are not among the gone */
};

struct bundle_size {
    const char *key;
    int64_t bytes;
};

struct unnamed_bundles {
    struct {
        LIST_MEMBERS(struct bundle_size);
    } bundles;
};

struct inventory_sandbox {
    struct uuid id;
    const char *key; /* that it was last stored as or fetched from, or "" */
};

struct node_inventory {
    struct {
        LIST_MEMBERS(struct inventory_sandbox);
    } sandboxes;
    struct uuid_list snapshots, volumes;
    struct text_list orphans; /* the keys of those that are not uploaded yet */
};

/* It has one of the four. orphan.delete takes only a key. */
struct orphan_ref {
    const char *key;
    struct uuid sandbox, snapshot, volume;
};

/* What control needs for a row. A snapshot has only machine and size_bytes, and a volume only
 * size_bytes. The status of a bundle has only its state. */
struct orphan_description {
    const char *project;
    const struct machine *machine;
    struct text_map env;
    struct sealed_secret_list secrets;
    const struct sandbox_report *status;
    const char *host_class;
    int64_t size_bytes;
};

struct publish_reply {
    struct text_list published; /* the paths in the catalog of what the bucket lacked */
};

MESSAGE(sandbox_store_reply);
MESSAGE(snapshot_store_reply);
MESSAGE(key_set);
MESSAGE(named_bundles);
MESSAGE(bucket_collect_request);
MESSAGE(bucket_collect_reply);
MESSAGE(bundle_size);
MESSAGE(unnamed_bundles);
MESSAGE(inventory_sandbox);
MESSAGE(node_inventory);
MESSAGE(orphan_ref);
MESSAGE(orphan_description);
MESSAGE(publish_reply);

CALL_TYPES(SANDBOX_STORE, sandbox_store, sandbox_ref, sandbox_store_reply);
CALL_TYPES(SANDBOX_FETCH, sandbox_fetch, create_request, sandbox_report);
CALL_TYPES(SANDBOX_DISCARD, sandbox_discard, lifecycle_request, empty);
CALL_TYPES(SNAPSHOT_STORE, snapshot_store, snapshot_ref, snapshot_store_reply);
CALL_TYPES(BUCKET_COLLECT, bucket_collect, bucket_collect_request, bucket_collect_reply);
CALL_TYPES(BUCKET_LIST_UNNAMED, bucket_list_unnamed, named_bundles, unnamed_bundles);
CALL_TYPES(NODE_INVENTORY, node_inventory, empty, node_inventory);
CALL_TYPES(NODE_PUBLISH, node_publish, empty, publish_reply);
CALL_TYPES(ORPHAN_DESCRIBE, orphan_describe, orphan_ref, orphan_description);
CALL_TYPES(ORPHAN_DELETE, orphan_delete, orphan_ref, empty);
