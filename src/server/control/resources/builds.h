/* The record of a build that a client asks for, gives its files, starts and polls. Each of those
 * calls may reach another replica. */
#pragma once

#include "server/control/core/caller.h"
#include "server/store/builds.h"

/* Fills in the build's id and status. */
int control_add_build(struct control *control, struct build_record *build, struct error *err);
/* As store_find_build, but a miss is an error. A build whose server is gone shows as failed. */
int control_find_build(struct control *control, const char *project, const char *id,
                       const char *name, struct arena *arena, struct build_record *ret,
                       struct error *err);
/* byte_limit is for all the build's uploads together. */
int control_add_upload(struct control *control, const char *id, const struct build_upload *upload,
                       int64_t byte_limit, struct error *err);
/* Makes the build this server's to run. */
int control_start_build(struct control *control, const char *project, const char *id,
                        struct arena *arena, struct build_record *ret, struct error *err);
/* False once the other replicas have given this one up. They then show the build as failed. */
bool control_runs_build(struct control *control, const struct build_record *build);
/* Writes the build back, with more lines of its log. last_line numbers the last of them, from 1. */
int control_report_build(struct control *control, const struct build_record *build,
                         int64_t last_line, struct build_line_list lines, struct error *err);
int control_list_build_lines(struct control *control, const char *id, int64_t skipped, size_t limit,
                             struct arena *arena, struct build_line_list *ret, struct error *err);
