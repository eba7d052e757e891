cmocka = dependency('cmocka')

golden_tables = files(
  'golden/keeper.c',
  'golden/guest_calls.c',
  'golden/node.c',
  'golden/bucket.c',
  'golden/programs.c',
  'golden/store.c',
  'golden/api.c',
  'golden/e2b.c',
  'golden/images.c',
  'golden/cli.c',
)
golden_dep = declare_dependency(sources: golden_tables, dependencies: protocol_dep)
test('golden', executable('test_golden', 'unit/test_golden.c', dependencies: [cmocka, golden_dep]),
  workdir: meson.current_source_dir() / 'golden')
fuzz_targets += {'messages': [golden_dep]}

foreach name, dependencies : unit_tests
  test(name, executable('test_' + name, 'unit' / 'test_' + name + '.c',
    dependencies: [cmocka, dependencies]), timeout: 120, workdir: meson.current_source_dir())
endforeach

if get_option('fuzz')
  foreach name, dependencies : fuzz_targets
    executable('fuzz_' + name, 'fuzz' / 'fuzz_' + name + '.c', dependencies: dependencies,
      c_args: '-Wno-missing-prototypes', link_args: '-fsanitize=fuzzer')
  endforeach
endif

# It needs a PostgreSQL, so an end-to-end test runs it.
executable('test_store_cluster', 'unit/test_store_cluster.c', dependencies: [cmocka, store_dep])

executable('list_routes', 'e2e/programs/list_routes.c', dependencies: api_dep)

executable('probe_keeper', 'e2e/programs/probe_keeper.c', dependencies: [worker_dep, dialler_dep])

# It runs in guests whose image has no C library.
if not get_option('fuzz')
  executable('list_tree', 'e2e/programs/list_tree.c', link_args: '-static',
    override_options: ['b_sanitize=none'])
endif
