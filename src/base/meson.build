# These need libc alone, so the guest agent compiles them too.
base_libc_sources = files('bytes.c', 'clock.c', 'error.c', 'file.c', 'io.c', 'log.c', 'memory.c',
  'thread.c', 'uuid.c')

base_dep = declare_dependency(
  link_with: static_library('base', base_libc_sources, 'copy.c', 'json.c', 'program.c', 'sparse.c',
    'tree.c', 'unix_socket.c',
    include_directories: src_include, dependencies: [jansson, threads]),
  include_directories: src_include,
  dependencies: [jansson, threads])

unit_tests += {'base': [base_dep]}
