image_needs = [wire_dep, libarchive, libcrypto]
image_dep = declare_dependency(
  link_with: static_library('image', 'assets.c', 'catalog.c', 'disk.c', 'initramfs.c', 'kernel.c',
    dependencies: image_needs),
  dependencies: image_needs)

unit_tests += {'image': [image_dep]}
fuzz_targets += {'kernel': [image_dep]}
