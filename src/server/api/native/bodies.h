/* The larger request bodies, checked against SPACE's limits. No I/O. */
#pragma once

#include "protocol/api/input_json.h"
#include "server/builder/build.h"
#include "server/control/resources/snapshots.h"

/* These start from {0}, and borrow from the body. What they make goes into made, an array
 * that must outlive the result. */
int native_parse_create(const json_t *body, json_t *made, struct sandbox_request *ret,
                        struct error *err);
int native_parse_update(const json_t *body, json_t *made, struct update_request *ret,
                        struct error *err);
int native_parse_fork(const json_t *body, json_t *made, struct fork_request *ret,
                      struct error *err);
int native_parse_job(const json_t *body, json_t *made, struct job *job, struct error *err);
int native_parse_build(const json_t *body, json_t *made, struct build_request *ret,
                       struct error *err);
/* ret_start is the arguments of process.start. */
int native_parse_command(const json_t *body, json_t **ret_start, bool *ret_detach,
                         struct error *err);

/* The member wait_for_room, in milliseconds. */
int64_t native_read_room_wait(struct input *input);
