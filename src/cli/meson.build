cli_client_needs = [config_dep, dockerfile_dep, http_dep, image_dep, registry_dep,
  policy_dep, libarchive, libcrypto, libcurl,
  cc.find_library('wslay', has_headers: 'wslay/wslay.h')]
cli_client_dep = declare_dependency(
  link_with: static_library('cli', 'arguments.c', 'attachment.c', 'client.c', 'detach_keys.c',
    'description.c', 'docker_login.c', 'jobs.c', 'local_image.c',
    'inventory.c', 'references.c', 'workspace.c',
    'input.c', 'janitor.c', 'journal.c', 'local_server.c', 'playback.c', 'print.c',
    'refusals.c', 'replies.c', 'sandboxes.c', 'scope.c',
    'signals.c', 'tar_pack.c', 'tar_unpack.c', 'terminal.c', 'text_files.c', 'transfer.c', 'tunnel.c',
    'websocket_client.c', 'mcp/command_tools.c', 'mcp/file_tools.c', 'mcp/http.c', 'mcp/protocol.c',
    'mcp/sandbox_tools.c', 'mcp/session.c', 'mcp/stdio.c', 'mcp/tools.c',
    dependencies: cli_client_needs),
  dependencies: cli_client_needs)

cli_main = files('main.c', 'cluster_commands.c', 'file_commands.c', 'process_commands.c', 'run_commands.c',
  'sandbox_commands.c', 'server_commands.c', 'template_commands.c', 'branch_commands.c',
  'review_commands.c', 'storage_commands.c', 'network_commands.c', 'secret_commands.c',
  'port_commands.c', 'project_commands.c', 'client_commands.c', 'care_commands.c',
  'event_commands.c', 'node_commands.c')
cli_dep = declare_dependency(dependencies: [cli_client_dep, backup_dep, server_dep, setup_dep])

unit_tests += {'cli': [cli_client_dep], 'cli_tar': [cli_client_dep]}
fuzz_targets += {'cli': [cli_client_dep], 'mcp': [cli_client_dep], 'env_file': [cli_client_dep],
  'cli_tar': [cli_client_dep]}
