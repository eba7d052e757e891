/* The tools that run commands and read their output. */
#pragma once

#include "cli/mcp/tools.h"

tool_runner tool_run, tool_output;
