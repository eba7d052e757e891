/* The limits on what clients ask for. docs/limits.md lists them. */
#pragma once

#include "lib/base/memory.h"

#define DAY_MS ((int64_t)24 * 3600 * 1000)

#define PLAIN_NAME_LIMIT 256 /* of a sandbox, a token or a build's stage */
#define PATH_LIMIT 4096
#define USER_LIMIT 256
#define CONTENT_LIMIT (16 * MIB) /* of a file's part that is read or written as base64 */

#define SANDBOX_MAX_VCPUS 32
#define SANDBOX_MIN_MEMORY_MIB 128
#define SANDBOX_MAX_MEMORY_MIB 65536
#define IDLE_MAX_MS ((int64_t)3650 * 24 * 3600 * 1000)
#define IDLE_MAX_STAGES 100

#define SNAPSHOT_MAX_NAME 256
#define SCHEDULE_MAX_KEEP 100
#define FORK_MAX_COUNT 100
#define VOLUME_MAX_NAME 256
#define VOLUME_MAX_MOUNTS 4 /* writable ones in a sandbox, and as many read-only */

#define ARGUMENT_COUNT_LIMIT 4096
#define TERMINAL_SIZE_LIMIT 65535
#define SIGNAL_LIMIT 64
/* The id of a process's event must fit a JavaScript number. */
#define EVENT_ID_LIMIT ((INT64_C(1) << 53) - 1)
