authority_sources = files(
  'authority.c',
)
authority_needs = [policy_dep]
authority_dep = declare_dependency(
  link_with: static_library('authority', authority_sources, dependencies: authority_needs),
  dependencies: authority_needs)
