# These need libc alone, so the guest agent compiles them too.
protocol_libc_sources = files(
  'link/fields.c',
  'link/link_frame.c',
  'link/link_guest.c',
  'link/link_pipe.c',
  'link/link_stream.c',
  'link/stream_relay.c',
  'link/workspace_ops.c',
  'reasons.c',
)
protocol_sources = files(
  'call.c',
  'channel.c',
  'codec/decode.c',
  'codec/detach.c',
  'codec/document.c',
  'codec/encode.c',
  'codec/json.c',
  'codec/schema.c',
  'host_class.c',
  'lease.c',
  'link/link_host.c',
)
foreach folder : ['api', 'bucket', 'cli', 'config', 'e2b', 'gateway', 'guest_calls', 'images', 'keeper', 'node', 'policy', 'store', 'vmm']
  subdir(folder)
endforeach
protocol_needs = [base_dep, jansson]
protocol_dep = declare_dependency(
  link_with: static_library('protocol', protocol_sources, protocol_libc_sources, dependencies: protocol_needs),
  dependencies: protocol_needs)

unit_tests += {'link': [protocol_dep]}
fuzz_targets += {'channel': [protocol_dep], 'link_guest': [protocol_dep], 'link_host': [protocol_dep],
  'lease': [protocol_dep]}
unit_tests += {'base': [protocol_dep], 'codec': [protocol_dep], 'collections': [base_dep]}
