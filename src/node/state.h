/* What the node's parts share. */
#pragma once

#include "lib/base/thread.h"
#include "lib/base/uuid.h"
#include "lib/config/config.h"
#include "protocol/codec/untyped_call.h"

/* The node's own folders. Those in the first two are as deep as each other, so that a warm VM
 * becomes a sandbox by one rename. */
#define POOL_FOLDER "pool"
#define SANDBOXES_FOLDER "sandboxes"
#define BOOT_SNAPSHOTS_FOLDER "bases"
#define SNAPSHOTS_FOLDER "snapshots"
#define VOLUMES_FOLDER "volumes"

/* Set before the first call is served, and constant from then on. */
struct node {
    const struct config *config;
    struct uuid id;
    struct uuid run; /* new at each start, which tells it from a copy of its home */
    int home;
    int dir;
    int sandboxes_dir;
    int pool_dir;
    int life_pipe[2]; /* keepers hold the read end, and see it close when the node dies */
    char *keeper_program;
    const json_t *trial_vmm; /* only in berth setup; see node/pool/vmm_choice.h for the usual one */
    json_t *ceiling;         /* rules, or NULL */
    struct bucket *bucket;   /* or NULL */
    char *bucket_mark;       /* tells that bucket from any other */
    int catalog;             /* the folder with the kernel's and templates' documents */
};
