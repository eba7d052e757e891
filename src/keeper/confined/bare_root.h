/* A root that holds a few of the host's folders, and nothing else. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/text_list.h"

/* Moves the caller, which has one thread, into mount, IPC and host name namespaces of its own.
 * own_folder is an entry of the working folder. It appears in the root under the same name, and is
 * all that can be written. shared are absolute paths that appear read-only, if they exist.
 * /etc/berth never appears with its content. */
int bare_root_enter(const char *own_folder, struct text_list shared, struct error *err);
