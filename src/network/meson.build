libmnl = dependency('libmnl')

network_dep = declare_dependency(
  link_with: static_library('network', 'credentials.c', 'dialler.c', 'errand.c', 'journal.c',
    'journal_archive.c', 'journal_files.c', 'launch.c', 'listeners.c', 'namespace.c', 'netlink.c',
    'network.c', 'open_requests.c', 'proxy.c', 'redirect.c', 'upstream.c',
    dependencies: [gateway_protocol_dep, libmnl]),
  dependencies: gateway_protocol_dep)

unit_tests += {'network': [network_dep, gateway_dep], 'network_log': [network_dep]}
fuzz_targets += {'network_log': [network_dep]}
