sqlite = dependency('sqlite3')

store_dep = declare_dependency(
  link_with: static_library('store', 'records.c', dependencies: [base_dep, sqlite]),
  dependencies: [base_dep, sqlite])
