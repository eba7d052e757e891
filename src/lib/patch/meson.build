# The guest agent compiles these too.
patch_sources = files(
  'patch.c',
)
patch_dep = declare_dependency(
  link_with: static_library('patch', patch_sources, dependencies: base_dep),
  dependencies: base_dep)
