vmm_sources = files(
  'accel.c',
  'cgroup.c',
  'cpu.c',
  'choice.c',
  'engine_files.c',
  'firecracker_build.c',
  'firecracker_root.c',
  'host_memory.c',
  'jail.c',
  'jail_steps.c',
  'machine_files.c',
  'memory_image.c',
  'protections.c',
  'qemu_command.c',
  'qemu_build.c',
  'qemu_filter.c',
  'vmm.c',
)
vmm_needs = [protocol_dep, launch_dep]
vmm_dep = declare_dependency(
  link_with: static_library('vmm', vmm_sources, dependencies: vmm_needs),
  dependencies: vmm_needs)

unit_tests += {'memory_image': [vmm_dep]}
