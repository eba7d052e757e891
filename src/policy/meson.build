policy_dep = declare_dependency(
  link_with: static_library('policy', 'access.c', 'address.c', 'compile.c', 'credential_rules.c',
    'destination.c', 'guard.c', 'hosts.c', 'path.c', 'rules.c', 'scope.c', 'secret_places.c',
    'secrets.c', 'text.c', dependencies: base_dep),
  dependencies: wire_dep)

unit_tests += {'policy': [policy_dep]}
fuzz_targets += {'policy': [policy_dep]}
