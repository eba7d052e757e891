network_log_sources = files(
  'archive.c',
  'network_log.c',
  'open_requests.c',
  'page.c',
  'segments.c',
)
network_log_needs = [protocol_dep]
network_log_dep = declare_dependency(
  link_with: static_library('network_log', network_log_sources, dependencies: network_log_needs),
  dependencies: network_log_needs)
