upstream_sources = files(
  'netlink.c',
  'proxy.c',
  'upstream.c',
)
upstream_needs = [policy_dep, reply_head_dep, libmnl]
upstream_dep = declare_dependency(
  link_with: static_library('upstream', upstream_sources, dependencies: upstream_needs),
  dependencies: upstream_needs)
