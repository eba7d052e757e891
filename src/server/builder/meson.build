builder_sources = files(
  'build.c',
  'build_vm.c',
  'context.c',
  'copy.c',
  'copy_step.c',
  'import.c',
  'job.c',
  'publish.c',
  'run.c',
  'settings.c',
  'stage.c',
)
builder_needs = [control_dep, dockerfile_dep, registry_dep, tar_dep]
builder_dep = declare_dependency(
  link_with: static_library('builder', builder_sources, dependencies: builder_needs),
  dependencies: builder_needs)

unit_tests += {'builder': [builder_dep]}
