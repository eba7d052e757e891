signer_dep = declare_dependency(
  link_with: static_library('signer', 'authority.c', dependencies: [policy_dep, libcrypto]),
  dependencies: [policy_dep, libcrypto])

executable('berth-signer', 'main.c', dependencies: signer_dep, install: true,
  install_dir: libexec_dir)
