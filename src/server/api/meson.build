# The system's own Python comes first: one from a virtual environment may lack python3-yaml.
openapi_source = custom_target('openapi', output: 'openapi.c',
  input: files('native/openapi/server.yaml', 'native/openapi/sandboxes.yaml',
    'native/openapi/processes.yaml', 'native/openapi/files.yaml', 'native/openapi/branches.yaml',
    'native/openapi/storage.yaml', 'native/openapi/network.yaml', 'native/openapi/ports.yaml',
    'native/openapi/templates.yaml', 'native/openapi/projects.yaml', 'native/openapi/admin.yaml'),
  command: [find_program('/usr/bin/python3', 'python3'), files('native/openapi/embed.py'),
            meson.project_version(), '@OUTPUT@', '@INPUT@'])

xterm = '/usr/share/nodejs/xterm'
if not import('fs').is_file(xterm / 'lib/xterm.js')
  error('xterm.js is missing: install node-xterm')
endif
xterm_script = custom_target('xterm', output: 'xterm.js', input: xterm / 'lib/xterm.js',
  command: [find_program('python3'), files('../../../console/bundle.py'), '@OUTPUT@', '@INPUT@'])
xterm_style = import('fs').is_dir(xterm / 'css') ? 'css/xterm.css' : 'lib/xterm.css'
console_files = [xterm_script, files(xterm / xterm_style)]
foreach name : ['index.html', 'style.css', 'api.js', 'dom.js', 'main.js', 'lists.js', 'sandbox.js',
                'terminal.js', 'processes.js', 'files.js', 'branches.js', 'network.js']
  console_files += files('../../../console' / name)
endforeach
console_source = custom_target('console', output: 'console_files.c', input: console_files,
  command: [find_program('python3'), files('../../../console/pack.py'), '@OUTPUT@', '@INPUT@'])

api_sources = files(
  'active_requests.c',
  'api.c',
  'audit.c',
  'console.c',
  'e2b/build_run.c',
  'e2b/builds.c',
  'e2b/connect.c',
  'e2b/envd.c',
  'e2b/envd_access.c',
  'e2b/envd_files.c',
  'e2b/envd_filesystem.c',
  'e2b/envd_guest.c',
  'e2b/envd_processes.c',
  'e2b/envd_watch.c',
  'e2b/handler.c',
  'e2b/lifecycle.c',
  'e2b/logs.c',
  'e2b/network.c',
  'e2b/options.c',
  'e2b/recipe.c',
  'e2b/routes.c',
  'e2b/sandboxes.c',
  'e2b/secrets.c',
  'e2b/snapshots.c',
  'e2b/templates.c',
  'e2b/views.c',
  'e2b/volume_content.c',
  'e2b/volumes.c',
  'file_transfer.c',
  'gunzip.c',
  'ingress.c',
  'ingress_fields.c',
  'jobs.c',
  'metrics.c',
  'native/admin.c',
  'native/attach.c',
  'native/attach_token.c',
  'native/dialect.c',
  'native/diff.c',
  'native/errors.c',
  'native/events.c',
  'native/files.c',
  'native/frames.c',
  'native/monitoring.c',
  'native/nodes.c',
  'native/orphans.c',
  'native/paging.c',
  'native/ports.c',
  'native/processes.c',
  'native/projects.c',
  'native/replies.c',
  'native/rules.c',
  'native/sandboxes.c',
  'native/secrets.c',
  'native/server.c',
  'native/snapshots.c',
  'native/storage.c',
  'native/template_jobs.c',
  'native/templates.c',
  'native/tunnel.c',
  'native/views.c',
  'process_feed.c',
  'process_stdin.c',
  'query.c',
  'request.c',
  'router.c',
)
api_needs = [dependency('zlib'), builder_dep, control_dep, http_dep, policy_dep]
api_dep = declare_dependency(
  link_with: static_library('api', api_sources, openapi_source, console_source, dependencies: api_needs),
  dependencies: api_needs)

unit_tests += {'api': [api_dep], 'openapi': [api_dep]}
fuzz_targets += {'api_body': [api_dep], 'api_head': [api_dep]}

fuzz_targets += {'e2b': [api_dep]}
