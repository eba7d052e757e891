protocol_sources += files(
  'docker.c',
  'mcp.c',
  'mcp_tools.c',
  'workspace.c',
)
