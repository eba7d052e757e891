/* The tools that `berth mcp` offers, and their parameters. All their text is written for a model.
 * cli/mcp has the code that runs them. */
#pragma once

#include "protocol/codec/codec.h"

enum mcp_tool_id {
    MCP_TOOL_CREATE,
    MCP_TOOL_DELETE,
    MCP_TOOL_SNAPSHOT,
    MCP_TOOL_FORK,
    MCP_TOOL_ROLLBACK,
    MCP_TOOL_DIFF,
    MCP_TOOL_PORT_URL,
    MCP_TOOL_NETWORK_LOG,
    MCP_TOOL_RUN,
    MCP_TOOL_OUTPUT,
    MCP_TOOL_READ,
    MCP_TOOL_WRITE,
    MCP_TOOL_EDIT,
    MCP_TOOL_LIST,
    MCP_TOOL_COUNT,
};

/* The arguments of any tool. One that was not given is NULL, or is not set. */
struct mcp_arguments {
    const char *sandbox, *id, *snapshot, *from;
    const char *command, *cwd, *process;
    const char *path, *content, *old, *new;
    struct optional_integer offset, wait, port, depth;
};

enum mcp_parameter_kind {
    MCP_TEXT,
    MCP_COUNT, /* a whole number from 0 */
    MCP_OWNED, /* text that must be the id of a sandbox or a snapshot of this session */
};

struct mcp_parameter {
    const char *name;
    size_t offset; /* of its member in struct mcp_arguments */
    enum mcp_parameter_kind kind;
    const char *description;
    bool is_optional;
};

struct mcp_tool {
    const char *name;
    const char *description;
    struct mcp_parameter parameters[5]; /* ends with one that has no name */
    bool only_reads;
};

extern const struct mcp_tool mcp_tools[MCP_TOOL_COUNT];

/* The value of a parameter that is not a count. */
static inline const char *mcp_text_argument(const struct mcp_arguments *arguments,
                                            const struct mcp_parameter *parameter)
{
    return *(const char *const *)((const char *)arguments + parameter->offset);
}
