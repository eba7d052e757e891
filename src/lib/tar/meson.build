tar_sources = files(
  'tar_read.c',
  'tar_write.c',
)
tar_needs = [base_dep]
tar_dep = declare_dependency(
  link_with: static_library('tar', tar_sources, dependencies: tar_needs),
  dependencies: tar_needs)
