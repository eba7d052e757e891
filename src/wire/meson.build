wire_dep = declare_dependency(
  link_with: static_library('wire', 'channel.c', dependencies: base_dep),
  dependencies: base_dep)

fuzz_targets += {'channel': [wire_dep]}
