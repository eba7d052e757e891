sqlite = dependency('sqlite3')

store_dep = declare_dependency(
  link_with: static_library('store', 'care.c', 'collect.c', 'operations.c', 'ports.c', 'projects.c',
    'receipts.c', 'records.c', 'sqlite_care.c',
    'rows.c', 'sandboxes.c', 'schema.c', 'secrets.c', 'sessions.c', 'settings.c', 'snapshots.c',
    'state_changes.c',
    'sqlite_open.c', 'sqlite_query.c', 'sqlite_upkeep.c', 'volumes.c',
    dependencies: [base_dep, sqlite]),
  dependencies: [base_dep, sqlite])

unit_tests += {'store': [store_dep]}
