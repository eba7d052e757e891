/* What an MCP client sends. */
#include "cli/mcp/server.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct mcp_session session = {.mutex = PTHREAD_MUTEX_INITIALIZER};
    auto_arena struct arena arena = {0};

    (void)mcp_request_id(bytes_of(data, size), &arena);
    /* With nothing owned, only this tool would reach for a server. */
    if (memmem(data, size, "create", strlen("create")) || memmem(data, size, "\\u", 2))
        return 0;

    const struct mcp_reply *reply = mcp_answer(&session, bytes_of(data, size), &arena);
    if (reply)
        (void)message_text(mcp_reply_message(reply), &arena);
    return 0;
}
