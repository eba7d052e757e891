snapshot_sources = files(
  'seal.c',
  'snapshot.c',
)
snapshot_needs = [protocol_dep, dependency('zlib')]
snapshot_dep = declare_dependency(
  link_with: static_library('snapshot', snapshot_sources, dependencies: snapshot_needs),
  dependencies: snapshot_needs)
