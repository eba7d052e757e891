image_sources = files(
  'assets.c',
  'catalog.c',
  'disk.c',
  'initramfs.c',
  'kernel.c',
)
image_needs = [protocol_dep, libarchive]
image_dep = declare_dependency(
  link_with: static_library('image', image_sources, dependencies: image_needs),
  dependencies: image_needs)

unit_tests += {'image': [image_dep]}
fuzz_targets += {'kernel': [image_dep]}
