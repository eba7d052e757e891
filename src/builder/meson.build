builder_needs = [control_dep, dockerfile_dep, guest_dep, registry_dep]
builder_dep = declare_dependency(
  link_with: static_library('builder', 'bench.c', 'build.c', 'context.c', 'copy.c', 'import.c',
    'job.c', 'run.c', 'settings.c', dependencies: builder_needs),
  dependencies: builder_needs)
