import('fs').copyfile('berth-setup.sh', 'berth-setup',
  install: true, install_dir: libexec_dir, install_mode: 'rwxr-xr-x')

setup_needs = [config_dep, image_dep, node_dep, vmm_dep, libarchive, libcurl]
setup_dep = declare_dependency(
  link_with: static_library('setup', 'btrfs.c', 'doctor.c', 'doctor_vmm.c', 'firecracker.c',
    'requirements.c', 'setup.c', 'trial.c', 'workshop.c', dependencies: setup_needs),
  dependencies: setup_needs)
