serve_sources = files(
  'listener.c',
  'server.c',
  'supervisor.c',
)
serve_needs = [cluster_dep, task_dep, vmm_dep]
serve_dep = declare_dependency(
  link_with: static_library('serve', serve_sources, dependencies: serve_needs),
  dependencies: serve_needs)
