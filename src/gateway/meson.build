gateway_sources = files(
  'body_filter.c',
  'certificates.c',
  'client_hello.c',
  'confine.c',
  'connection.c',
  'decoder.c',
  'dns.c',
  'exchange.c',
  'framing.c',
  'gateway.c',
  'http1.c',
  'http2.c',
  'http_watch.c',
  'inject.c',
  'inspector.c',
  'mask.c',
  'meter.c',
  'pump.c',
  'relay.c',
  'tls.c',
  'view.c',
)
gateway_needs = [http_dep, policy_dep, sigv4_dep, launch_dep, dependency('libnghttp2'),
  dependency('zlib'), dependency('libbrotlidec'), dependency('libzstd')]
gateway_dep = declare_dependency(
  link_with: static_library('gateway', gateway_sources, dependencies: gateway_needs),
  dependencies: gateway_needs)

programs += {'berth-gateway': [files('main.c'), gateway_dep]}

unit_tests += {'gateway': [gateway_dep], 'inject': [gateway_dep], 'proxy': [gateway_dep]}
foreach name : ['client_hello', 'dns', 'http_host', 'names', 'http1_session', 'http2_session',
                'response_body']
  fuzz_targets += {name: [gateway_dep]}
endforeach
