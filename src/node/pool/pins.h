/* Keeps the collector from the assets, engines and bases that work in progress needs, before any
 * stored document names them. Nothing here makes other work or the collector wait for long. */
#pragma once

#include <sys/queue.h>

#include "protocol/codec/json.h"

enum pin_scope_kind {
    PINS_OF_CALL,
    PINS_OF_JOB_CALL, /* a call of an import or a build: its project's jobs share what it pins */
    PINS_OF_JOB,
};

struct pin_scope {
    enum pin_scope_kind kind;
    const char *project; /* borrowed */
    json_t *names;
    LIST_ENTRY(pin_scope) link;
};

/* What this thread pins in between stays until the end. A thread has at most one scope, and without
 * one it pins nothing. A scope can be ended twice. */
void pins_begin(struct pin_scope *scope, enum pin_scope_kind kind, const char *project);
void pins_end(void);

/* What is being removed at that moment is gone on return, so look for a thing after pinning it. */
void pins_add_name(const char *name);
/* Each name that the document has. */
void pins_add(const json_t *document);

/* For the one collector, around its scan and its removals. What is pinned at any moment in between
 * counts, since a document that names it may have moved behind the scan. */
void pins_begin_collection(void);
void pins_end_collection(void);
/* False if it is pinned. Otherwise nothing can pin it until the second call. */
bool pins_begin_removal(const char *name);
void pins_end_removal(void);
