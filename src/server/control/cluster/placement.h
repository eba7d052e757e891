/* Which node of a cluster gets a sandbox, and which one works for a project. */
#pragma once

#include "server/control/core/state.h"

struct need {
    int64_t memory_mib;
    const char *template_digest;
    const char *host_class; /* these three may be NULL */
    const char *preferred;
    const char *only;
    bool runs; /* a sandbox that is not going to run needs no room */
};

/* These two refuse with the reason "no_capacity". origin is a fork's snapshot, or NULL. */
int placement_choose(struct control *control, const struct need *need, struct uuid *ret,
                     struct error *err);
int placement_for_sandbox(struct control *control, const struct sandbox_record *sandbox,
                          const struct snapshot_record *origin, struct uuid *ret,
                          struct error *err);
/* Whether the node is up, and neither draining nor leaving. */
bool placement_is_open(struct control *control, const char *node);
/* Whether any such node has room, by what it last said. */
bool placement_has_room(struct control *control, int64_t memory_mib);
/* Every replica gives a project the same node, so that a build and its cache stay together. */
int placement_home_of(struct control *control, const char *project, struct uuid *ret,
                      struct error *err);
