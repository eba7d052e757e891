/* What one `berth mcp` may make, and what it has made. Its tools reach nothing else. */
#pragma once

#include <pthread.h>

#include "cli/client/client.h"
#include "cli/terminal/arguments.h"

#define MCP_OWNED_LIMIT 256

struct mcp_session {
    const struct arguments *arguments;
    json_t *description; /* of each new sandbox */
    pthread_mutex_t mutex;
    json_t *owned; /* its keys are ids of sandboxes and snapshots */
};

void mcp_own(struct mcp_session *session, const char *id);
void mcp_disown(struct mcp_session *session, const char *id);
bool mcp_owns(struct mcp_session *session, const char *id);
int mcp_check_room(struct mcp_session *session, struct error *err);
int mcp_delete(struct mcp_session *session, struct client *client, const char *id,
               struct error *err);
/* The same, but it returns 1 for a sandbox with work that was never pulled, and only suspends it.
 */
int mcp_delete_or_suspend(struct mcp_session *session, struct client *client, const char *id,
                          struct error *err);
/* Retires them all, and reports each failure itself. */
void mcp_delete_all(struct mcp_session *session, struct client *client);
