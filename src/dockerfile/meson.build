dockerfile_dep = declare_dependency(
  link_with: static_library('dockerfile', 'ignore.c', 'parse.c', 'words.c', dependencies: base_dep),
  dependencies: base_dep)

unit_tests += {'dockerfile': [dockerfile_dep]}
fuzz_targets += {'dockerfile': [dockerfile_dep]}
