server_needs = [api_dep, cluster_dep, config_dep, node_dep, vmm_dep]
server_dep = declare_dependency(
  link_with: static_library('server', 'listener.c', 'privilege.c', 'server.c', 'supervisor.c',
    dependencies: server_needs),
  dependencies: server_needs)
