backup_needs = [base_dep, image_dep]
backup_dep = declare_dependency(
  link_with: static_library('backup', 'objects.c', 'restore.c', 'save.c',
    dependencies: backup_needs),
  dependencies: backup_needs)

fuzz_targets += {'backup': [backup_dep]}
