executable('bare', 'bare.c', 'bare_firecracker.c', 'bare_qemu.c',
  dependencies: [worker_dep, netns_dep])
