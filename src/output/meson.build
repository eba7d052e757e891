output_dep = declare_dependency(
  link_with: static_library('output', 'entry.c', 'offline.c', 'reader.c', 'record.c', 'replay.c',
    'segment.c', 'sweep.c', 'writer.c', dependencies: wire_dep),
  dependencies: wire_dep)

unit_tests += {'output': [output_dep]}
fuzz_targets += {'output_log': [output_dep]}
