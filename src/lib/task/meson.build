task_sources = files(
  'api_account.c',
  'run.c',
  'start.c',
)
task_needs = [config_dep, launch_dep]
task_dep = declare_dependency(
  link_with: static_library('task', task_sources, dependencies: task_needs),
  dependencies: task_needs)

unit_tests += {'task': [task_dep]}
