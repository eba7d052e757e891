/* Builds that a client prepares and follows over several calls. A build is forgotten an hour after
 * its last change. */
#pragma once

#include "protocol/store/build_plan.h"
#include "server/store/store.h"

/* Only a build that is waiting can be given files, or be started. */
#define BUILD_WAITING "waiting"
#define BUILD_RUNNING "building"
#define BUILD_READY "ready"
#define BUILD_ERROR "error"

struct build_record {
    struct uuid id;
    char project[PROJECT_SIZE];
    const char *name; /* of the template */
    const char *status;
    struct uuid worker;  /* the server that runs it, or empty */
    const char *failure; /* or NULL */
    struct build_plan plan;
};

/* Adds the build, or changes it. */
int store_put_build(struct store *store, const struct build_record *build, struct error *err);
/* 1 with the build of that id, or for a NULL id with the newest that waits under the name. A NULL
 * project stands for any. */
int store_find_build(struct store *store, const char *project, const char *id, const char *name,
                     struct arena *arena, struct build_record *ret, struct error *err);
int store_count_builds(struct store *store, const char *project, struct error *err);
/* Spares the builds that are running. Returns how many builds are left. */
int store_forget_builds(struct store *store, const char *project, int64_t changed_before_ms,
                        struct error *err);

/* last is the number of the last of these lines, counted from 1. */
int store_add_build_lines(struct store *store, const char *id, int64_t last,
                          struct build_line_list lines, struct error *err);
int store_list_build_lines(struct store *store, const char *id, int64_t skipped, size_t limit,
                           struct arena *arena, struct build_line_list *ret, struct error *err);
