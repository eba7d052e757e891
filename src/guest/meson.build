guest_sources = files(
  'account.c',
  'identity.c',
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

agent_objects = custom_target('agent-objects',
  input: agent_compiler.process(base_libc_sources, wire_libc_sources, guest_sources),
  output: 'agent.o',
  command: [musl_gcc, '-r', '-nostdlib', '@INPUT@', '-o', '@OUTPUT@'],
  build_by_default: true)

guest_dep = declare_dependency(dependencies: wire_dep)
