libmnl = dependency('libmnl')

network_dep = declare_dependency(
  link_with: static_library('network', 'dialler.c', 'errand.c', 'launch.c', 'listeners.c',
    'namespace.c', 'netlink.c', 'network.c', 'redirect.c', 'refusal_log.c', 'upstream.c',
    dependencies: [gateway_dep, libmnl]),
  dependencies: gateway_dep)

unit_tests += {'network': [network_dep]}
