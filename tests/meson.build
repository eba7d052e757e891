cmocka = dependency('cmocka')

foreach name, dependencies : unit_tests
  test(name, executable('test_' + name, 'unit' / 'test_' + name + '.c',
    dependencies: [cmocka, dependencies]), timeout: 120)
endforeach

if get_option('fuzz')
  foreach name, dependencies : fuzz_targets
    executable('fuzz_' + name, 'fuzz' / 'fuzz_' + name + '.c', dependencies: dependencies,
      c_args: '-Wno-missing-prototypes', link_args: '-fsanitize=fuzzer')
  endforeach
endif

executable('list_routes', 'e2e/programs/list_routes.c', dependencies: api_dep)
