# These work in any process, so tests can run them on the host, under the sanitizers.
guest_file_sources = files(
  'account.c',
  'file_content.c',
  'file_draft.c',
  'file_entry.c',
  'file_pack.c',
  'file_request.c',
  'file_unpack.c',
  'file_walk.c',
  'file_watch.c',
  'files.c',
  'identity.c',
  'paths.c',
  'tree_diff.c',
  'trust.c',
  'workspace.c',
  'workspace_read.c',
  'workspace_write.c',
)

guest_sources = files(
  'build.c',
  'build_export.c',
  'diff.c',
  'filesystem_watch.c',
  'interfaces.c',
  'main.c',
  'modules.c',
  'mounts.c',
  'names.c',
  'ports.c',
  'process.c',
  'process_group.c',
  'process_input.c',
  'process_output.c',
  'process_plan.c',
  'process_spawn.c',
  'process_start.c',
  'process_table.c',
  'system.c',
  'transport.c',
  'volumes.c',
)

# The agent runs under any image, so it is static, and built by musl's compiler with none of the
# project's options. Its digest keys boot snapshots: nothing in it may depend on the build's path.
musl_gcc = find_program('musl-gcc')
agent_compiler = generator(musl_gcc,
  output: '@BASENAME@.o',
  depfile: '@BASENAME@.d',
  arguments: [
    '-std=gnu11', '-O2', '-Wall', '-Wextra', '-Wno-format-truncation',
    get_option('werror') ? ['-Werror'] : [],
    common_flags,
    '-I', meson.project_source_root() / 'src',
    '-idirafter', '/usr/include',
    '-idirafter', '/usr/include' / host_machine.cpu_family() + '-linux-gnu',
    '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
  ])

agent_objects = agent_compiler.process(base_libc_sources, protocol_libc_sources, tar_sources,
  patch_sources, guest_file_sources, guest_sources)

guest_dep = declare_dependency(
  link_with: static_library('guest', guest_file_sources, dependencies: [patch_dep, protocol_dep, tar_dep],
    build_by_default: false),
  dependencies: [patch_dep, protocol_dep, tar_dep])

fuzz_targets += {'tar': [guest_dep]}
