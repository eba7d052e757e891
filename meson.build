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
libarchive = dependency('libarchive')
libmnl = dependency('libmnl')
libcurl = dependency('libcurl')

# Each folder appends the tests of its code: {'name': [dependencies]} stands for
# tests/unit/test_name.c or tests/fuzz/fuzz_name.c.
unit_tests = {}
fuzz_targets = {}
# The programs that berth starts for itself: {'name': [sources, dependencies]}.
programs = {}

# In dependency order. tools/includes.txt says which folder may include from which.
foreach folder : [
  'lib/base',
  'lib/launch',
  'protocol',
  'lib/http',
  'lib/tar',
  'lib/patch',
  'lib/output',
  'lib/vmm',
  'lib/policy',
  'lib/sigv4',
  'lib/authority',
  'lib/network_log',
  'lib/upstream',
  'lib/netns',
  'lib/image',
  'lib/registry',
  'lib/dockerfile',
  'lib/snapshot',
  'lib/config',
  'lib/cluster',
  'lib/task',
  'guest',
  'gateway',
  'packer',
  'signer',
  'keeper',
  'node',
  'node_listener',
  'server',
  'cli',
]
  subdir('src' / folder)
endforeach

# Every program is declared here, so that they lie side by side in the build folder.
berth = executable('berth', cli_main, dependencies: cli_dep, install: true)
foreach name, parts : programs
  executable(name, parts[0], dependencies: parts[1], install: true, install_dir: libexec_dir)
endforeach
custom_target('berth-agent', input: agent_objects, output: 'berth-agent',
  command: [musl_gcc, '-static', '-s', '-Wl,--gc-sections', '@INPUT@', '-o', '@OUTPUT@'],
  build_by_default: true, install: true, install_dir: libexec_dir)
# It is loaded beside the host's own C library, so it is built as the host's programs are.
shared_module('berth-account', 'src/guest/account_shim.c', name_prefix: '', name_suffix: 'shim',
  override_options: ['b_sanitize=none'], install: true, install_dir: libexec_dir)
import('fs').copyfile('src/cli/setup/berth-setup.sh', 'berth-setup',
  install: true, install_dir: libexec_dir, install_mode: 'rwxr-xr-x')

if not get_option('fuzz')
  subdir('deploy/manual')
endif

if get_option('tests')
  subdir('tests')
  subdir('bench')
endif
