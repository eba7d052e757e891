/* What berth asks of one of its programs when it starts it. lib/task/task.h says how this is sent.
 */
#pragma once

#include "protocol/vmm/vmm_build.h"

enum task_kind {
    /* berth-node */
    TASK_LONE_NODE,      /* serves the node of berth serve */
    TASK_CLUSTER_NODE,   /* serves the node of berth node, which needs a lease */
    TASK_TRY_VMM,        /* for berth setup: runs a command in a VM */
    TASK_CHECK_BUCKET,   /* gives 1 if the bucket has a kernel and the base template, else 0 */
    TASK_PUBLISH,        /* gives the bucket what the home has */
    TASK_ENCRYPT_BUCKET, /* gives the number of objects that it has encrypted */
    /* berth-server */
    TASK_API,
    TASK_COPY_DATABASE, /* from the home's SQLite to the cluster's PostgreSQL */
    /* berth-node-listener */
    TASK_NODE_LISTENER,
};

enum publishing {
    PUBLISH_FIRST,   /* the kernel and the base template, where the bucket has none */
    PUBLISH_KERNEL,  /* the same, but the kernel takes the place of the bucket's */
    PUBLISH_REBUILT, /* both take the place of the bucket's */
    PUBLISH_ALL,     /* all that node.publish gives */
};

struct task_request {
    enum task_kind kind;
    int parent; /* the pid of the process that starts it; task_start sets this */

    const struct vmm_build *vmm; /* for TASK_TRY_VMM */
    enum publishing publishing;  /* for TASK_PUBLISH */
    bool trusts_bucket;          /* for TASK_ENCRYPT_BUCKET */
    const char *token;           /* for TASK_API: the operator's */
    struct uuid node;            /* for TASK_COPY_DATABASE: the node that has the sandboxes */
};

MESSAGE(task_request);
