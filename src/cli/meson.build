workspace_sources = files('workspace/apply.c', 'workspace/bases.c', 'workspace/commit_paths.c',
  'workspace/branches.c', 'workspace/commits.c',
  'workspace/expiry.c', 'workspace/export.c', 'workspace/folder.c', 'workspace/git.c',
  'workspace/history.c', 'workspace/host_scan.c', 'workspace/ignore_rules.c',
  'workspace/journal.c', 'workspace/listing.c', 'workspace/merge.c', 'workspace/migration.c',
  'workspace/objects.c', 'workspace/patches.c', 'workspace/plan.c', 'workspace/pull.c',
  'workspace/push.c', 'workspace/remote.c', 'workspace/reply.c', 'workspace/repository.c',
  'workspace/selection.c', 'workspace/staging.c', 'workspace/survey.c', 'workspace/survey_plan.c',
  'workspace/table.c', 'workspace/work.c', 'workspace/workspace.c')
ssh_sources = files('ssh/channel.c', 'ssh/child.c', 'ssh/lending.c', 'ssh/server.c')

cli_client_needs = [config_dep, dockerfile_dep, guest_dep, http_dep, image_dep, registry_dep,
  policy_dep, vmm_dep, libarchive, libcrypto, libcurl, dependency('libssh'),
  cc.find_library('wslay', has_headers: 'wslay/wslay.h')]
cli_client_dep = declare_dependency(
  link_with: static_library('cli', 'arguments.c', 'attachment.c', 'client.c', 'detach_keys.c',
    'description.c', 'docker_login.c', 'jobs.c', 'local_image.c',
    'diff.c', 'references.c', workspace_sources, ssh_sources,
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
  'event_commands.c', 'node_commands.c', 'orphan_commands.c', 'workspace_commands.c', 'ssh_commands.c')
cli_dep = declare_dependency(dependencies: [cli_client_dep, backup_dep, server_dep, setup_dep])

unit_tests += {'cli': [cli_client_dep], 'cli_tar': [cli_client_dep],
  'workspace': [cli_client_dep]}
fuzz_targets += {'cli': [cli_client_dep], 'mcp': [cli_client_dep], 'env_file': [cli_client_dep],
  'cli_tar': [cli_client_dep], 'workspace': [cli_client_dep]}
