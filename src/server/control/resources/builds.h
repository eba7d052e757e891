/* The record of a build that is asked for, given its files, started and polled, each maybe at
 * another replica. The documents are as in server/store/builds.h, and a plan has "uploads":
 * {HASH: {layer, bytes}}. */
#pragma once

#include "server/control/control.h"
#include "server/store/builds.h"

/* Gives it its id and its status. */
int control_add_build(struct control *control, json_t *build, struct error *err);
/* As store_find_build. One whose server is gone has the status "error". */
int control_find_build(struct control *control, const char *project, const char *id,
                       const char *name, json_t **ret, struct error *err);
int control_add_upload(struct control *control, const char *id, const char *hash, json_t *upload,
                       int64_t byte_limit, struct error *err);
/* Makes it this server's to run. */
int control_start_build(struct control *control, const char *project, const char *id, json_t **ret,
                        struct error *err);
/* False once this server has been given up by the others, which then show the build as failed. */
bool control_runs_build(struct control *control, const json_t *build);
/* Writes the build back, with more lines of its log. */
int control_report_build(struct control *control, const json_t *build, int64_t last_line,
                         const json_t *lines, struct error *err);
int control_list_build_lines(struct control *control, const char *id, int64_t skipped, size_t limit,
                             json_t **ret, struct error *err);
