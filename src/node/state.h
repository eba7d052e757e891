/* What the node's parts share. Each part calls only those that are listed before it:
 *
 *   folders, pins, capacity, keeper_client, the vault   what needs nothing but this header
 *   remote/ up to remote_catalog                        the bucket's assets and catalog
 *   pool/                                               machines, boot snapshots and spare VMs
 *   sandbox, egress, settle                             the table of sandboxes and their states
 *   the handlers of calls                               see node/handlers.h
 *   dispatch, node                                      the loop and the start */
#pragma once

#include "lib/base/thread.h"
#include "lib/config/config.h"
#include "protocol/call.h"
#include "protocol/policy/rules.h"
#include "protocol/vmm/vmm_build.h"

/* The node's own folders. A VM's folder is equally deep in the first two, so its relative paths
 * still hold after the rename that makes a spare VM a sandbox. */
#define POOL_FOLDER "pool"
#define SANDBOXES_FOLDER "sandboxes"
#define BOOT_SNAPSHOTS_FOLDER "bases"
#define SNAPSHOTS_FOLDER "snapshots"
#define VOLUMES_FOLDER "volumes"
#define ORPHANS_FOLDER "orphans"
#define ASSETS_FOLDER "assets"
#define VMM_BUILDS_FOLDER "engines"
#define TEMPLATES_FOLDER "templates"

/* A struct sandbox_document. A sandbox's folder without it is half made or half deleted. */
#define SANDBOX_RECORD "sandbox.json"

/* Set before the first call is served, and constant from then on. */
struct node {
    const struct config *config;
    struct uuid id;
    struct uuid run; /* new at each start, so it differs even in a copy of the home */
    int home;
    int dir;
    int sandboxes_dir;
    int pool_dir;
    int life_pipe[2]; /* keepers hold the read end, and see it close when the node dies */
    char *keeper_program;
    const struct vmm_build *trial_vmm; /* only in berth setup; else see node/pool/vmm_choice.h */
    struct rule_list ceiling;          /* the operator's; its items are NULL if there is none */
    struct bucket *bucket;             /* or NULL */
    char *bucket_id;                   /* tells that bucket from any other */
    int catalog;                       /* the folder with the kernel's and templates' documents */
};
