policy_sources = files(
  'access.c',
  'address.c',
  'amend.c',
  'compile.c',
  'credential_rules.c',
  'destination.c',
  'guard.c',
  'hosts.c',
  'name_table.c',
  'path.c',
  'rules.c',
  'scope.c',
  'secret_places.c',
  'secrets.c',
  'text.c',
)
policy_needs = [protocol_dep]
policy_dep = declare_dependency(
  link_with: static_library('policy', policy_sources, dependencies: policy_needs),
  dependencies: policy_needs)

unit_tests += {'policy': [policy_dep]}
fuzz_targets += {'policy': [policy_dep]}
