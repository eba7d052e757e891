launch_sources = files(
  'privilege.c',
  'syscall_filter.c',
)
launch_needs = [base_dep]
launch_dep = declare_dependency(
  link_with: static_library('launch', launch_sources, dependencies: launch_needs),
  dependencies: launch_needs)

unit_tests += {'launch': [launch_dep]}
