netns_sources = files(
  'namespace.c',
  'namespace_child.c',
  'redirect.c',
)
netns_needs = [upstream_dep]
netns_dep = declare_dependency(
  link_with: static_library('netns', netns_sources, dependencies: netns_needs),
  dependencies: netns_needs)
