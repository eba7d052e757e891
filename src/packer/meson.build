packer_needs = [base_dep, libarchive, libcrypto]
packer_dep = declare_dependency(
  link_with: static_library('packer', 'erofs.c', 'layer.c', 'tree.c', dependencies: packer_needs),
  dependencies: packer_needs)

executable('berth-packer', 'main.c', dependencies: [packer_dep, libseccomp], install: true,
  install_dir: libexec_dir)

fuzz_targets += {'layer': [packer_dep, guest_dep]}
