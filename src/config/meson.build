config_needs = [wire_dep, policy_dep, libcrypto]
config_dep = declare_dependency(
  link_with: static_library('config', 'btrfs.c', 'config.c', 'config_file.c', 'home.c', 'listen.c',
    dependencies: config_needs),
  dependencies: config_needs)

unit_tests += {'config': [config_dep]}
fuzz_targets += {'config': [config_dep]}
