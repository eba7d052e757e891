#include "protocol/cli/mcp_tools.h"

/* Each gives a parameter's name, place and kind, and compiles only for a member of the right type.
 */
#define MEMBER(name, type, kind)                                                                   \
    #name,                                                                                         \
        _Generic(((struct mcp_arguments *)NULL)->name,                                             \
        type: offsetof(struct mcp_arguments, name)),                                               \
        kind
#define TEXT(name) MEMBER(name, const char *, MCP_TEXT)
#define OWNED(name) MEMBER(name, const char *, MCP_OWNED)
#define COUNT(name) MEMBER(name, struct optional_integer, MCP_COUNT)

#define SANDBOX_PARAMETER {OWNED(sandbox), "An id from `create` or `fork`."}
#define OFFSET_PARAMETER {COUNT(offset), "The byte to start at; 0 by default.", true}
#define PATH_PARAMETER {TEXT(path), "An absolute path in the sandbox."}
#define WAIT_PARAMETER                                                                             \
    {COUNT(wait), "Seconds to wait for the end: 50 by default, 3600 at most, 0 for a server.", true}

const struct mcp_tool mcp_tools[MCP_TOOL_COUNT] = {
    [MCP_TOOL_CREATE] = {"create", "Start a new Linux virtual machine, a sandbox, and return its "
                                   "id. Nothing done in it touches "
                                   "the user's computer. The user has chosen what it can reach on "
                                   "the network and which secrets "
                                   "it has; no tool changes that."},
    [MCP_TOOL_DELETE] = {"delete",
                         "Delete a sandbox or a snapshot for good.",
                         {{OWNED(id), "The sandbox's or the snapshot's id."}}},
    [MCP_TOOL_SNAPSHOT] = {"snapshot",
                           "Save a sandbox's files, memory and running processes, and return the "
                           "snapshot's id. Take one "
                           "before a risky step, so that `rollback` can undo it.",
                           {SANDBOX_PARAMETER}},
    [MCP_TOOL_FORK] = {"fork",
                       "Copy a sandbox with its files and running processes, and return the copy's "
                       "id. Use it to try "
                       "several approaches side by side.",
                       {SANDBOX_PARAMETER}},
    [MCP_TOOL_ROLLBACK] =
        {"rollback",
         "Put a sandbox back as a snapshot has it. All that it did since is lost.",
         {SANDBOX_PARAMETER, {OWNED(snapshot), "An id from `snapshot`."}}},
    [MCP_TOOL_DIFF] =
        {"diff",
         "Show how a sandbox's files changed, as a unified diff.",
         {SANDBOX_PARAMETER,
          {OWNED(from),
           "A sandbox or a snapshot to compare with; by default, the state that it was forked or "
           "created from.",
           true},
          {TEXT(path), "Only this file or folder, as an absolute path.", true},
          OFFSET_PARAMETER},
         true},
    [MCP_TOOL_PORT_URL] = {"port_url",
                           "Return a URL at which the user can open a web server that runs in a "
                           "sandbox. It works for a "
                           "day, for whoever has it.",
                           {SANDBOX_PARAMETER,
                            {COUNT(port), "The port that the server listens on."}}},
    [MCP_TOOL_NETWORK_LOG] = {"network_log",
                              "List a sandbox's outbound connections, newest first, and why any "
                              "was refused. Look here when "
                              "a download fails. Only the user can allow a refused host.",
                              {SANDBOX_PARAMETER, OFFSET_PARAMETER},
                              true},
    [MCP_TOOL_RUN] =
        {"run",
         "Run a shell command in a sandbox, and return its exit code and its stdout and stderr "
         "together. Each call has a new shell, with no stdin. A command that outlasts the wait "
         "goes on "
         "in the background.",
         {SANDBOX_PARAMETER,
          {TEXT(command), "A bash command line or script."},
          {TEXT(cwd), "The folder to run in.", true},
          WAIT_PARAMETER}},
    [MCP_TOOL_OUTPUT] = {"output",
                         "Wait for a command that `run` started, or read more of its output.",
                         {SANDBOX_PARAMETER,
                          {TEXT(process), "The id that `run` gave."},
                          OFFSET_PARAMETER,
                          WAIT_PARAMETER},
                         true},
    [MCP_TOOL_READ] = {"read",
                       "Read a file in a sandbox. A PNG, JPEG, GIF or WebP comes back as an image.",
                       {SANDBOX_PARAMETER, PATH_PARAMETER, OFFSET_PARAMETER},
                       true},
    [MCP_TOOL_WRITE] = {"write",
                        "Create or replace a text file in a sandbox, with any missing folders.",
                        {SANDBOX_PARAMETER, PATH_PARAMETER, {TEXT(content), "All of the file."}}},
    [MCP_TOOL_EDIT] = {"edit",
                       "Replace one piece of text in a sandbox's file.",
                       {SANDBOX_PARAMETER,
                        PATH_PARAMETER,
                        {TEXT(old), "Exact text that is in the file once."},
                        {TEXT(new), "What takes its place."}}},
    [MCP_TOOL_LIST] = {"list",
                       "List a folder in a sandbox: each entry's path, type and size in bytes.",
                       {SANDBOX_PARAMETER,
                        PATH_PARAMETER,
                        {COUNT(depth), "How many levels; 1 by default.", true},
                        OFFSET_PARAMETER},
                       true},
};
