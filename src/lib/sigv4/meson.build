sigv4_sources = files(
  'sigv4.c',
)
sigv4_needs = [http_dep, policy_dep]
sigv4_dep = declare_dependency(
  link_with: static_library('sigv4', sigv4_sources, dependencies: sigv4_needs),
  dependencies: sigv4_needs)
