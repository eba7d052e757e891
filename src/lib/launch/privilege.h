/* How a program gives up what it was started with. Call these before any thread has started: a
 * running thread follows a change of user, but keeps its bounding set and lacks no_new_privs until
 * syscall_filter_install. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"
#include "lib/base/memory.h"

#define NOBODY_ID 65534
/* For a process that is root only in a user namespace, which maps no other id. */
#define SAME_ID ((uid_t) - 1)

/* Gives up every capability for good, and sets no_new_privs. Root also leaves its groups and takes
 * id as both user and group, or NOBODY_ID in a container that maps too few ids for it. Any other
 * user stays who they are. */
must_check int privilege_drop(uid_t id, struct error *err);

/* Keeps other processes of the same user from tracing this one or reading its memory, and keeps it
 * from dumping core. */
must_check int privilege_forbid_tracing(struct error *err);

/* Has the kernel kill this process when the thread that started it ends. Call it after
 * privilege_drop, since a change of user undoes it. The parent may have ended before the call:
 * check for that afterwards, by getppid() or on a socket. */
must_check int privilege_die_with_parent(struct error *err);
