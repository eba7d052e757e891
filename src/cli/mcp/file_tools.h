/* The tools that read and change a sandbox's files. */
#pragma once

#include "cli/mcp/tools.h"

tool_runner tool_read, tool_write, tool_edit, tool_list;
