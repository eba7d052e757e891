config_needs = [wire_dep, policy_dep, http_dep, libcrypto, libcurl]
config_dep = declare_dependency(
  link_with: static_library('config', 'btrfs.c', 'bucket_url.c', 'config.c', 'config_file.c',
    'home.c', 'listen.c', 'proxy_url.c', dependencies: config_needs),
  dependencies: config_needs)

unit_tests += {'config': [config_dep]}
fuzz_targets += {'config': [config_dep]}
