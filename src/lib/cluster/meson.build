cluster_sources = files(
  'connection.c',
  'connection_relay.c',
  'keys.c',
  'node_connector.c',
  'node_listener.c',
  'trust.c',
)
cluster_needs = [config_dep, http_dep, authority_dep]
cluster_dep = declare_dependency(
  link_with: static_library('cluster', cluster_sources, dependencies: cluster_needs),
  dependencies: cluster_needs)

unit_tests += {'node_connector': [cluster_dep]}
