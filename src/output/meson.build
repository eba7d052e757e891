output_dep = declare_dependency(
  link_with: static_library('output', 'entry.c', 'offline.c', 'reader.c', 'record.c', 'replay.c',
    'segment.c', 'sweep.c', 'writer.c', dependencies: wire_dep),
  dependencies: wire_dep)
