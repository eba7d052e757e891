/* A threaded process cannot enter a user namespace, so a short-lived child does it. */
#pragma once

#include "lib/base/error.h"

/* Runs a function in a child that shares this process's memory and descriptors, as after vfork, and
 * waits for it. clone_flags may ask for new namespaces. The function must not allocate or lock; it
 * returns NULL, or what it failed to do with errno set. */
int namespace_child_run(const char *(*run)(void *), void *argument, int clone_flags,
                        struct error *err);
