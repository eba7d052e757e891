# These need libc alone, so the guest agent compiles them too.
base_libc_sources = files(
  'bytes.c',
  'clock.c',
  'error.c',
  'file.c',
  'io.c',
  'log.c',
  'memory.c',
  'thread.c',
  'utf8.c',
  'uuid.c',
)
base_sources = files(
  'arena.c',
  'base64.c',
  'copy.c',
  'digest.c',
  'hash_map.c',
  'key_lock.c',
  'key_values.c',
  'program.c',
  'seqpacket.c',
  'sparse.c',
  'spawning.c',
  'text_list.c',
  'tree.c',
  'unix_socket.c',
  'untrusted.c',
)
base_needs = [declare_dependency(include_directories: src_include), libcrypto, threads]
base_dep = declare_dependency(
  link_with: static_library('base', base_sources, base_libc_sources, dependencies: base_needs),
  dependencies: base_needs)

