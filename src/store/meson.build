sqlite = dependency('sqlite3')
libpq = dependency('libpq', version: '>=14')

store_engines = files('copy.c', 'engine.c', 'postgres_care.c', 'postgres_connection.c',
  'postgres_news.c', 'postgres_open.c', 'postgres_query.c')

store_dep = declare_dependency(
  link_with: static_library('store', 'builds.c', 'care.c',
    'collect.c', 'nodes.c', 'operations.c', 'ports.c', 'projects.c',
    'receipts.c', 'revocations.c', 'records.c', 'sqlite_care.c',
    'rows.c', 'sandboxes.c', 'schema.c', 'secrets.c', 'sessions.c', 'settings.c', 'snapshots.c',
    'state_changes.c',
    'sqlite_open.c', 'sqlite_query.c', 'sqlite_upkeep.c', 'volumes.c', 'whereabouts.c',
    store_engines, dependencies: [base_dep, sqlite, libpq]),
  dependencies: [base_dep, sqlite, libpq])

unit_tests += {'store': [store_dep], 'store_queries': [store_dep]}
fuzz_targets += {'database_url': [store_dep]}
