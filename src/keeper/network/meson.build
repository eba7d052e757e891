network_sources = files(
  '../monitor/network/credentials.c',
  '../dialler/dialler.c',
  '../monitor/network/launch.c',
  '../monitor/network/listeners.c',
  '../monitor/network/network.c',
)
network_needs = [network_log_dep, netns_dep]
network_dep = declare_dependency(
  link_with: static_library('network', network_sources, dependencies: network_needs),
  dependencies: network_needs)

unit_tests += {'network': [network_dep, gateway_dep], 'network_log': [network_dep]}
fuzz_targets += {'network_log': [network_dep]}
