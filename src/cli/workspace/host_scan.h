/* Lists what a push may send. */
#pragma once

#include "cli/workspace/workspace.h"

/* Starts as {workspace}. */
struct host_scan {
    struct workspace *workspace;
    struct rows changed; /* those that differ from their base, in no order */
    struct rows left_out;
    struct rows withheld;     /* those of them that only earlier ignore rules leave out */
    struct rows repositories; /* each .git */
    size_t count;
    struct digester *digester;
    char fingerprint[DIGEST_SIZE];
};

/* Makes row->host current for all that is not left out. */
int host_scan_run(struct host_scan *scan, struct error *err);
void host_scan_free(struct host_scan *scan);

/* Tells `berth push --watch` of a change in the folder, without asking git or the sandbox. Starts
 * as {0}. */
struct watch {
    char *path;
    struct hash_map left_out; /* a set of paths */
    char fingerprint[DIGEST_SIZE];
    struct digester *digester;
};

#define auto_watch __attribute__((cleanup(watch_free)))

void watch_start(struct watch *watch, const struct host_scan *scan);
/* Returns once the folder differs from the scan. */
int watch_await(struct watch *watch, struct error *err);
void watch_free(struct watch *watch);
