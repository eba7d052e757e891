vmm_sources = files(
  'accel.c',
  'cgroup.c',
  '../../keeper/worker/console.c',
  'cpu.c',
  'engine.c',
  'engine_files.c',
  '../../keeper/monitor/vmm/firecracker.c',
  '../../keeper/worker/firecracker_api.c',
  'firecracker_engine.c',
  '../../keeper/monitor/vmm/firecracker_run.c',
  '../../keeper/monitor/vmm/firecracker_save.c',
  'host_memory.c',
  'jail.c',
  'jail_steps.c',
  'memory_image.c',
  'protections.c',
  '../../keeper/monitor/vmm/qemu.c',
  'qemu_command.c',
  'qemu_engine.c',
  'qemu_filter.c',
  '../../keeper/worker/qmp.c',
  'untyped.c',
  'vmm.c',
)
vmm_needs = [protocol_dep]
vmm_dep = declare_dependency(
  link_with: static_library('vmm', vmm_sources, dependencies: vmm_needs),
  dependencies: vmm_needs)

unit_tests += {'vmm': [vmm_dep], 'memory_image': [vmm_dep]}
fuzz_targets += {'qmp': [vmm_dep], 'vmm_text': [vmm_dep]}
unit_tests += {'firecracker': [vmm_dep]}
fuzz_targets += {'firecracker': [vmm_dep]}
