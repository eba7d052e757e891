/* A pin keeps the collector from removing an asset, a VMM build or a boot snapshot that work in
 * progress needs, before any stored document names it. Nothing here waits for long. */
#pragma once

#include <sys/queue.h>

#include "lib/base/hash_map.h"
#include "protocol/node/machine.h"

enum pin_scope_kind {
    PINS_OF_CALL,
    PINS_OF_JOB,      /* an import or a build, from its start to its end */
    PINS_OF_JOB_CALL, /* one of its calls; each job of the same project gets its pins too */
};

struct pin_scope {
    enum pin_scope_kind kind;
    const char *project; /* borrowed */
    struct hash_map names;
    LIST_ENTRY(pin_scope) link;
};

/* What this thread pins between these two calls stays pinned until the second. A thread has at most
 * one scope, and without one it pins nothing. Ending a scope twice is harmless. */
void pins_begin(struct pin_scope *scope, enum pin_scope_kind kind, const char *project);
void pins_end(void);

/* If the collector is removing that very thing, these wait until it is gone. So pin a thing first,
 * and then look whether it exists. */
void pins_add_name(const char *name);
void pins_add_template(const struct template *template);
void pins_add_machine(const struct machine *machine);

/* The collector calls these around its scan and its removals. Whatever is pinned at any moment in
 * between stays, because a document that names it may have moved to where the scan has been. */
void pins_begin_collection(void);
void pins_end_collection(void);
/* False if the name is pinned. Otherwise nothing can pin it until pins_end_removal. */
bool pins_begin_removal(const char *name);
void pins_end_removal(void);
