/* The tools that make, branch and inspect whole sandboxes. */
#pragma once

#include "cli/mcp/tools.h"

tool_runner tool_create, tool_delete, tool_snapshot, tool_fork, tool_rollback, tool_diff,
    tool_port_url, tool_network_log;
