config_sources = files(
  'btrfs.c',
  'bucket_url.c',
  'config.c',
  'config_file.c',
  'home.c',
  'listen.c',
  'proxy_url.c',
)
config_needs = [policy_dep, libcurl]
config_dep = declare_dependency(
  link_with: static_library('config', config_sources, dependencies: config_needs),
  dependencies: config_needs)

unit_tests += {'config': [config_dep]}
fuzz_targets += {'config': [config_dep]}
