/* What an MCP client sends. */
#include "cli/mcp/server.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_json json_t *owned = json_object();
    struct mcp_session session = {.mutex = PTHREAD_MUTEX_INITIALIZER, .owned = owned};

    /* With nothing owned, only this tool would reach for a server. */
    if (!memmem(data, size, "create", strlen("create")) && !memmem(data, size, "\\u", 2))
        json_decref(mcp_answer(&session, bytes_of(data, size)));
    return 0;
}
