cluster_needs = [config_dep, http_dep, signer_dep]
cluster_dep = declare_dependency(
  link_with: static_library('cluster', 'dialler.c', 'gate.c', 'keys.c', 'line.c', 'line_relay.c',
    'trust.c', dependencies: cluster_needs),
  dependencies: cluster_needs)

unit_tests += {'dialler': [cluster_dep]}
