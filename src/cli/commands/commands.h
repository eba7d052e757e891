/* The groups of commands. Each has a file of its own, and main.c lists them. */
#pragma once

#include "cli/terminal/arguments.h"

extern const struct command run_commands[];
extern const struct command cluster_commands[];
extern const struct command process_commands[];
extern const struct command sandbox_commands[];
extern const struct command branch_commands[];
extern const struct command diff_commands[];
extern const struct command file_commands[];
extern const struct command workspace_commands[];
extern const struct command ssh_commands[];
extern const struct command secret_commands[];
extern const struct command network_commands[];
extern const struct command port_commands[];
extern const struct command storage_commands[];
extern const struct command template_commands[];
extern const struct command project_commands[];
extern const struct command client_commands[];
extern const struct command admin_commands[];
extern const struct command event_commands[];
extern const struct command node_commands[];
extern const struct command orphan_commands[];
extern const struct command server_commands[];

static const struct option_rule json_options[] = {
    {"json", 0, NULL, "print JSON"},
    {0},
};
