protocol_sources += files(
  'docker.c',
  'mcp.c',
  'mcp_tools.c',
  'replies.c',
  'version.c',
  'workspace.c',
)
