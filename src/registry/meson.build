registry_needs = [image_dep, http_dep, network_dep, libcurl]
registry_dep = declare_dependency(
  link_with: static_library('registry', 'client.c', 'manifest.c', 'reference.c', 'route.c',
    dependencies: registry_needs),
  dependencies: registry_needs)

fuzz_targets += {'registry': [registry_dep]}
