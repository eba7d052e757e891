llhttp = dependency('libllhttp', required: false)
if not llhttp.found()
  # Debian 12 and Ubuntu 24.04 ship only the source, in node-llhttp.
  llhttp_source = '/usr/share/llhttp'
  if not import('fs').is_dir(llhttp_source)
    error('llhttp is missing: install libllhttp-dev, or node-llhttp where there is none')
  endif
  llhttp_include = include_directories('/usr/share/include/llhttp', is_system: true)
  llhttp = declare_dependency(
    link_with: static_library('llhttp',
      llhttp_source / 'api.c', llhttp_source / 'http.c', llhttp_source / 'llhttp.c',
      include_directories: llhttp_include, c_args: ['-DLLHTTP_STRICT_MODE=1', '-w']),
    include_directories: llhttp_include)
endif

reply_head_dep = declare_dependency(
  link_with: static_library('reply_head', 'reply_head.c', dependencies: base_dep),
  dependencies: base_dep)

http_sources = files(
  'message.c',
  'multipart.c',
  'parser.c',
  'proxy.c',
  'relay.c',
  'reply.c',
  'request.c',
  'server.c',
  'sse.c',
  'target.c',
  'tls.c',
  'transport.c',
  'websocket.c',
)
http_needs = [protocol_dep, reply_head_dep, dependency('libssl'), llhttp,
  cc.find_library('wslay', has_headers: 'wslay/wslay.h')]
http_dep = declare_dependency(
  link_with: static_library('http', http_sources, dependencies: http_needs),
  dependencies: http_needs)

unit_tests += {'http': [http_dep], 'text_readers': [reply_head_dep]}
fuzz_targets += {'http': [http_dep], 'http_proxy': [http_dep], 'multipart': [http_dep],
  'reply_head': [reply_head_dep]}
