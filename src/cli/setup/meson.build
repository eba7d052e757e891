setup_sources = files(
  'btrfs.c',
  'doctor.c',
  'doctor_vmm.c',
  'firecracker.c',
  'requirements.c',
  'setup.c',
  'setup_folder.c',
  'trial.c',
)
setup_needs = [config_dep, image_dep, netns_dep, task_dep, vmm_dep, libarchive, libcurl]
setup_dep = declare_dependency(
  link_with: static_library('setup', setup_sources, dependencies: setup_needs),
  dependencies: setup_needs)
