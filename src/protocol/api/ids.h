/* How the native API spells ids and attach tokens: a prefix, and then what control knows. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/uuid.h"

#define SANDBOX_PREFIX "sbx_"
#define OPERATION_PREFIX "op_"
#define SNAPSHOT_PREFIX "snap_"
#define PROCESS_PREFIX "proc_" /* of a process's sessions too */
#define TOKEN_ID_PREFIX "tok_"
#define PORT_SESSION_PREFIX "port_"
#define CDP_SESSION_PREFIX "proto_"
#define ATTACH_TOKEN_PREFIX "dpt_"

/* A NULL or empty uuid gives NULL. */
const char *prefixed_id(struct arena *arena, const char *prefix, const char *uuid);
must_check bool prefixed_id_parse(struct bytes text, const char *prefix, struct uuid *ret);
