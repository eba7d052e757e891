dockerfile_sources = files(
  'ignore.c',
  'parse.c',
  'variables.c',
  'words.c',
)
dockerfile_needs = [protocol_dep]
dockerfile_dep = declare_dependency(
  link_with: static_library('dockerfile', dockerfile_sources, dependencies: dockerfile_needs),
  dependencies: dockerfile_needs)

unit_tests += {'dockerfile': [dockerfile_dep]}
fuzz_targets += {'dockerfile': [dockerfile_dep]}
