zlib = dependency('zlib')

snapshot_dep = declare_dependency(
  link_with: static_library('snapshot', 'seal.c', 'snapshot.c', dependencies: [base_dep, zlib]),
  dependencies: [base_dep, zlib])
