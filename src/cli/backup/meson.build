backup_sources = files(
  'objects.c',
  'restore.c',
  'save.c',
)
backup_needs = [protocol_dep]
backup_dep = declare_dependency(
  link_with: static_library('backup', backup_sources, dependencies: backup_needs),
  dependencies: backup_needs)

unit_tests += {'backup': [backup_dep]}
fuzz_targets += {'backup': [backup_dep]}
