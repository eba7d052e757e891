gateway_dep = declare_dependency(
  link_with: static_library('gateway', 'client_hello.c', 'confine.c', 'connection.c', 'dns.c',
    'gateway.c', 'http_watch.c', 'inspector.c', 'names.c', 'protocol.c', 'relay.c',
    dependencies: [policy_dep, libseccomp]),
  dependencies: policy_dep)

executable('berth-gateway', 'main.c', dependencies: gateway_dep, install: true,
  install_dir: libexec_dir)

unit_tests += {'gateway': [gateway_dep]}
foreach name : ['client_hello', 'dns', 'http_host', 'names']
  fuzz_targets += {name: [gateway_dep]}
endforeach
