output_sources = files(
  'entry.c',
  'offline.c',
  'reader.c',
  'record.c',
  'replay.c',
  'segment.c',
  'sweep.c',
  'writer.c',
)
output_needs = [protocol_dep]
output_dep = declare_dependency(
  link_with: static_library('output', output_sources, dependencies: output_needs),
  dependencies: output_needs)

unit_tests += {'output': [output_dep]}
fuzz_targets += {'output_log': [output_dep]}
