packer_sources = files(
  'erofs.c',
  'layer.c',
  'tree.c',
)
packer_needs = [protocol_dep, libarchive]
packer_dep = declare_dependency(
  link_with: static_library('packer', packer_sources, dependencies: packer_needs),
  dependencies: packer_needs)

programs += {'berth-packer': [files('main.c'), [packer_dep, launch_dep]]}

fuzz_targets += {'layer': [packer_dep, guest_dep]}
