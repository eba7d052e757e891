project('berth', 'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'werror=true', 'buildtype=debugoptimized',
                    'b_pie=true'])

cc = meson.get_compiler('c')
libexec_dir = get_option('libexecdir') / 'berth'

common_flags = [
  '-D_GNU_SOURCE',
  '-DBERTH_VERSION="@0@"'.format(meson.project_version()),
  '-DBERTH_LIBEXEC="@0@"'.format(get_option('prefix') / libexec_dir),
  '-Wshadow', '-Wvla', '-Wformat=2', '-Wno-format-nonliteral', '-Wstrict-prototypes',
  '-Wmissing-prototypes', '-Wno-missing-field-initializers', '-Wno-unused-parameter',
  '-fstack-protector-strong', '-ffunction-sections', '-fdata-sections',
]
add_project_arguments(common_flags, cc.get_supported_arguments('-Wno-format-truncation'),
  language: 'c')
add_project_link_arguments('-Wl,--gc-sections', '-Wl,-z,relro', '-Wl,-z,now', language: 'c')
if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

src_include = include_directories('src')
threads = dependency('threads')
jansson = dependency('jansson')
libcrypto = dependency('libcrypto')
libseccomp = dependency('libseccomp')
libarchive = dependency('libarchive')
libcurl = dependency('libcurl')

# Each folder appends the tests of its code: {'name': [dependencies]} stands for
# tests/unit/test_name.c or tests/fuzz/fuzz_name.c.
unit_tests = {}
fuzz_targets = {}

# In dependency order: a folder includes only from those before it.
foreach folder : ['base', 'wire', 'guest', 'output', 'vmm', 'policy', 'http', 'gateway', 'network',
                  'image', 'packer', 'registry', 'dockerfile', 'snapshot', 'signer', 'keeper',
                  'config', 'backup', 'bucket', 'cluster',
                  'node', 'store', 'control', 'builder', 'api', 'server', 'setup', 'cli']
  subdir('src' / folder)
endforeach

# Declared here so that it is build/berth.
berth = executable('berth', cli_main, dependencies: cli_dep, install: true)
if not get_option('fuzz')
  subdir('deploy/manual')
endif

if get_option('tests')
  subdir('tests')
  subdir('bench')
endif
