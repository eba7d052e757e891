registry_sources = files(
  'client.c',
  'manifest.c',
  'reference.c',
  'route.c',
)
registry_needs = [protocol_dep, http_dep, upstream_dep, libcurl]
registry_dep = declare_dependency(
  link_with: static_library('registry', registry_sources, dependencies: registry_needs),
  dependencies: registry_needs)

fuzz_targets += {'registry': [registry_dep]}
