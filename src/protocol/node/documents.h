/* The documents that a node stores, in its folder and in the bucket. Those of a snapshot are in
 * snapshot.h, and the catalog's in protocol/images/. */
#pragma once

#include "protocol/config/bucket_url.h"
#include "protocol/node/snapshot.h"
#include "protocol/policy/rules.h"
#include "protocol/policy/secret.h"

/* sandboxes/UUID/sandbox.json: the sandbox's record. */
struct sandbox_document {
    const char *project;
    struct machine machine;
    struct guest_identity identity;
    struct rule_list rules;
    struct sealed_secret_list secrets;
    const char *rollback; /* the operation of the last one, or NULL */
};

/* The machine of a sandbox's record or of a manifest, in any format and whatever else it has. */
struct any_machine_document {
    struct machine machine;
};

/* volumes/UUID/volume.json */
struct volume_document {
    int64_t writers;  /* how many sandboxes have ever had it writable */
    int64_t replayed; /* that count when its journal was last replayed */
};

/* identity.json */
struct node_identity {
    struct uuid node;
};

/* generation.json: the upper bits of the revisions that the node's last run gave out. */
struct node_generation {
    int64_t generation;
};

/* heartbeat.json, here and in the bucket. */
struct node_heartbeat {
    int64_t beats;
};

/* secret.key */
struct secret_key_document {
    const char *key; /* base64 */
};

/* snapshots/UUID/stored.json: the bucket with this id has the snapshot. */
struct stored_snapshot_note {
    const char *bucket;
};

/* A run, a stop and a rollback each write or remove one of these files. */
struct sandbox_stamps {
    struct file_stamp saved_manifest, ended, disk;
};

/* sandboxes/UUID/stored.json: while the stamps hold, the bucket has the folder under this key. */
struct stored_sandbox_note {
    const char *key;
    struct sandbox_stamps stamps;
};

/* bucket.json in the bucket, and mirror/origin.json; see node/remote/bucket_mark.h. */
struct bucket_mark {
    int format;
    const char *proof;               /* a sealed struct bucket_proof */
    const struct bucket_url *bucket; /* only in origin.json */
};

#define BUCKET_MARK_FORMAT 2

/* In a mark of format 1 this is empty, and the sealed text itself serves as the id. */
struct bucket_proof {
    const char *id;
    bool migrating;
};

/* catalog/authorities/DIGEST.json in the bucket. */
struct sealed_authority {
    const char *sealed;
};

MESSAGE(sandbox_document);
MESSAGE(any_machine_document);
MESSAGE(volume_document);
MESSAGE(node_identity);
MESSAGE(node_generation);
MESSAGE(node_heartbeat);
MESSAGE(secret_key_document);
MESSAGE(stored_snapshot_note);
MESSAGE(sandbox_stamps);
MESSAGE(stored_sandbox_note);
MESSAGE(bucket_mark);
MESSAGE(bucket_proof);
MESSAGE(sealed_authority);
