policy_dep = declare_dependency(
  link_with: static_library('policy', 'address.c', 'compile.c', 'guard.c', 'hosts.c', 'rules.c',
    'text.c', dependencies: base_dep),
  dependencies: wire_dep)

unit_tests += {'policy': [policy_dep]}
fuzz_targets += {'policy': [policy_dep]}
