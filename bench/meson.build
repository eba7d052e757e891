executable('bare', 'bare.c', 'bare_firecracker.c', 'bare_qemu.c',
  dependencies: [vmm_dep, network_dep])
