# These need libc alone, so the guest agent compiles them too.
wire_libc_sources = files('fields.c', 'link_frame.c', 'link_guest.c', 'link_pipe.c',
  'link_stream.c', 'stream_relay.c', 'workspace_ops.c')

wire_dep = declare_dependency(
  link_with: static_library('wire', wire_libc_sources, 'channel.c', 'host_class.c', 'lease.c',
    'link_host.c', dependencies: base_dep),
  dependencies: base_dep)

unit_tests += {'link': [wire_dep]}
fuzz_targets += {'channel': [wire_dep], 'link_guest': [wire_dep], 'link_host': [wire_dep],
  'lease': [wire_dep]}
