builder_sources = files(
  'build.c',
  'build_vm.c',
  'context.c',
  'copy.c',
  'import.c',
  'job.c',
  'publish.c',
  'run.c',
)
builder_needs = [control_dep, dockerfile_dep, registry_dep, tar_dep]
builder_dep = declare_dependency(
  link_with: static_library('builder', builder_sources, dependencies: builder_needs),
  dependencies: builder_needs)
