store_sources = files(
  'admin.c',
  'builds.c',
  'collect.c',
  'copy.c',
  'driver.c',
  'locations.c',
  'nodes.c',
  'operations.c',
  'ports.c',
  'postgres_admin.c',
  'postgres_connection.c',
  'postgres_notify.c',
  'postgres_open.c',
  'postgres_query.c',
  'projects.c',
  'receipts.c',
  'records.c',
  'revocations.c',
  'rows.c',
  'sandboxes.c',
  'schema.c',
  'secrets.c',
  'sessions.c',
  'settings.c',
  'settings_columns.c',
  'snapshots.c',
  'sqlite_admin.c',
  'sqlite_maintenance.c',
  'sqlite_open.c',
  'sqlite_query.c',
  'state_changes.c',
  'volumes.c',
)
store_needs = [protocol_dep, dependency('sqlite3'), dependency('libpq', version: '>=14')]
store_dep = declare_dependency(
  link_with: static_library('store', store_sources, dependencies: store_needs),
  dependencies: store_needs)

unit_tests += {'store': [store_dep], 'store_nodes': [store_dep], 'store_projects': [store_dep],
  'store_sandboxes': [store_dep], 'stored_forms': [protocol_dep]}
fuzz_targets += {'database_url': [store_dep]}
