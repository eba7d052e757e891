# The keeper needs only these, and must not load the libraries of the rest.
gateway_protocol_dep = declare_dependency(
  link_with: static_library('gateway_protocol', 'names.c', 'protocol.c', dependencies: policy_dep),
  dependencies: policy_dep)

gateway_needs = [gateway_protocol_dep, http_dep, libseccomp, dependency('libssl'),
  dependency('libnghttp2'), dependency('zlib'), dependency('libbrotlidec'), dependency('libzstd')]
gateway_dep = declare_dependency(
  link_with: static_library('gateway', 'body_filter.c', 'certificates.c', 'client_hello.c',
    'confine.c', 'connection.c', 'decoder.c', 'dns.c', 'exchange.c', 'framing.c', 'gateway.c',
    'http1.c', 'http2.c', 'http_watch.c', 'inject.c', 'inspector.c', 'mask.c', 'message.c',
    'meter.c', 'pump.c', 'relay.c', 'sigv4.c', 'tls.c', 'view.c', dependencies: gateway_needs),
  dependencies: gateway_needs)

executable('berth-gateway', 'main.c', dependencies: gateway_dep, install: true,
  install_dir: libexec_dir)

unit_tests += {'gateway': [gateway_dep], 'inject': [gateway_dep], 'proxy': [gateway_dep]}
foreach name : ['client_hello', 'dns', 'http_host', 'names', 'http1_session', 'http2_session',
                'response_body']
  fuzz_targets += {name: [gateway_dep]}
endforeach
