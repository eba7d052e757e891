/* What one `berth mcp` may make, and what it has made. Its tools reach nothing else. */
#pragma once

#include <pthread.h>

#include "cli/client/client.h"
#include "cli/sandbox/create_options.h"
#include "lib/base/hash_map.h"

#define MCP_OWNED_LIMIT 256

struct mcp_session {
    const struct arguments *arguments;
    struct arena arena;
    struct new_sandbox new_sandbox; /* what each call of `create` makes */
    pthread_mutex_t mutex;
    struct hash_map owned; /* the set of the ids of its sandboxes and snapshots */
};

void mcp_own(struct mcp_session *session, const char *id);
bool mcp_owns(struct mcp_session *session, const char *id);
/* Fails if the session already owns as much as it may. */
int mcp_check_room(struct mcp_session *session, struct error *err);
int mcp_delete(struct mcp_session *session, struct client *client, const char *id,
               struct error *err);
/* As mcp_delete, but a sandbox with work that was never pulled is only suspended. Returns 1 then.
 */
int mcp_delete_or_suspend(struct mcp_session *session, struct client *client, const char *id,
                          struct error *err);
/* Does that to all that the session owns, and reports each failure itself. */
void mcp_delete_all(struct mcp_session *session, struct client *client);
