config_needs = [wire_dep, libcrypto]
config_dep = declare_dependency(
  link_with: static_library('config', 'address.c', 'config.c', 'config_file.c', 'home.c',
    dependencies: config_needs),
  dependencies: config_needs)
