executable('bare', 'bare.c', dependencies: [vmm_dep, network_dep])
