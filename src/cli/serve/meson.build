serve_sources = files(
  'listener.c',
  'privilege.c',
  'server.c',
  'supervisor.c',
)
serve_needs = [api_dep, cluster_dep, config_dep, node_dep, vmm_dep]
serve_dep = declare_dependency(
  link_with: static_library('serve', serve_sources, dependencies: serve_needs),
  dependencies: serve_needs)
