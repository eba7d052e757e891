/* What E2B's clients send to make and change sandboxes. protocol/api/body.h says how a body is
 * read. */
#pragma once

#include "protocol/e2b/network.h"
#include "protocol/images/size.h"

#define E2B_DEFAULT_TIMEOUT_S 300

struct e2b_mount {
    const char *name; /* of a volume */
    const char *path;
};

struct e2b_mount_list {
    LIST_MEMBERS(struct e2b_mount);
};

/* It can only be read. */
struct e2b_create_body {
    const char *template_id;
    struct optional_integer timeout_s; /* the default depends on the route */
    bool auto_pause, auto_pause_memory, auto_resume;
    struct opaque metadata;
    struct text_map env;
    struct sandbox_size size;
    bool is_public;          /* its ports need no token */
    const char *masked_host; /* the Host field that servers in it see, or NULL */
    struct e2b_egress egress;
    struct e2b_mount_list mounts;
};

struct e2b_connect_body {
    int64_t timeout_s;
    bool memory; /* false boots a paused sandbox from its disk */
    struct optional_flag auto_pause;
};

struct e2b_timeout_body {
    int64_t timeout_s;
};

struct e2b_pause_body {
    bool memory; /* false keeps only the disk */
};

struct e2b_fork_body {
    int64_t timeout_s, count;
};

struct e2b_snapshot_body {
    const char *name; /* or NULL */
};

MESSAGE(e2b_mount);
MESSAGE(e2b_create_body);
MESSAGE(e2b_connect_body);
MESSAGE(e2b_timeout_body);
MESSAGE(e2b_pause_body);
MESSAGE(e2b_fork_body);
MESSAGE(e2b_snapshot_body);
