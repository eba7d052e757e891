/* The steps by which `berth create`, `berth run` and MCP's create make a sandbox. */
#pragma once

#include "cli/client/operations.h"
#include "cli/sandbox/create_options.h"

/* Asks the server for the sandbox. After a success the caller must see to its deletion, whether or
 * not it comes up. */
int sandbox_create(struct client *client, const struct new_sandbox *sandbox, struct arena *arena,
                   struct operation_handle *ret, struct error *err);
/* Waits until the sandbox runs, and then carries out --workspace and each --copy. */
int sandbox_prepare(struct client *client, const struct new_sandbox *sandbox,
                    const struct operation_handle *handle, const struct arguments *arguments,
                    struct error *err);
/* Deletes a sandbox as berth is about to exit, and reports a failure itself. Returns whether the
 * sandbox is gone. */
bool sandbox_discard(struct client *client, const char *id);

bool sandbox_has_workspace(const struct new_sandbox *sandbox);
