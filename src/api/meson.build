# The system's own Python comes first: one from a virtual environment may lack python3-yaml.
openapi_source = custom_target('openapi', output: 'openapi.c',
  input: files('space/openapi/server.yaml', 'space/openapi/sandboxes.yaml',
    'space/openapi/processes.yaml', 'space/openapi/files.yaml', 'space/openapi/branches.yaml',
    'space/openapi/storage.yaml', 'space/openapi/network.yaml', 'space/openapi/ports.yaml',
    'space/openapi/templates.yaml', 'space/openapi/projects.yaml', 'space/openapi/care.yaml'),
  command: [find_program('/usr/bin/python3', 'python3'), files('space/openapi/embed.py'),
            meson.project_version(), '@OUTPUT@', '@INPUT@'])

xterm = '/usr/share/nodejs/xterm'
if not import('fs').is_file(xterm / 'lib/xterm.js')
  error('xterm.js is missing: install node-xterm')
endif
xterm_script = custom_target('xterm', output: 'xterm.js', input: xterm / 'lib/xterm.js',
  command: [find_program('python3'), files('../../console/bundle.py'), '@OUTPUT@', '@INPUT@'])
xterm_style = import('fs').is_dir(xterm / 'css') ? 'css/xterm.css' : 'lib/xterm.css'
console_files = [xterm_script, files(xterm / xterm_style)]
foreach name : ['index.html', 'style.css', 'api.js', 'dom.js', 'main.js', 'lists.js', 'sandbox.js',
                'terminal.js', 'processes.js', 'files.js', 'branches.js', 'network.js']
  console_files += files('../../console' / name)
endforeach
console_source = custom_target('console', output: 'console_files.c', input: console_files,
  command: [find_program('python3'), files('../../console/pack.py'), '@OUTPUT@', '@INPUT@'])

api_needs = [dependency('zlib'), builder_dep, control_dep, http_dep, policy_dep, wire_dep]
api_dep = declare_dependency(
  link_with: static_library('api', 'active_requests.c', 'api.c', 'file_transfer.c', 'ingress.c', 'ingress_fields.c',
    'input.c', 'input_maps.c', 'jobs.c',
    'process_feed.c', 'process_stdin.c', 'query.c', 'request.c', 'router.c',
    'space/attach.c', 'space/bodies.c', 'space/client_frame.c', 'space/errors.c', 'space/events.c',
    'space/files.c', 'space/frames.c', 'space/ids.c', 'space/paging.c', 'space/processes.c',
    'space/idle_body.c', 'space/monitoring.c', 'space/review.c', 'space/snapshots.c',
    'space/ports.c', 'space/secrets.c', 'space/storage.c', 'space/tunnel.c',
    'console.c', console_source, 'gunzip.c', 'audit.c', 'metrics.c', 'space/care.c', 'space/nodes.c',
    'e2b/build_run.c', 'e2b/builds.c', 'e2b/logs.c', 'e2b/options.c',
    'spelling.c', 'space/near_misses.c',
    'space/orphans.c',
    'e2b/envd.c', 'e2b/envd_files.c', 'e2b/envd_filesystem.c',
    'e2b/envd_processes.c', 'e2b/envd_watch.c', 'e2b/network.c', 'e2b/recipe.c', 'e2b/routes.c',
    'e2b/sandboxes.c', 'e2b/secrets.c', 'e2b/snapshots.c', 'e2b/templates.c', 'e2b/views.c',
    'e2b/volume_content.c', 'e2b/volumes.c',
    'space/projects.c', 'space/templates.c', 'space/template_jobs.c',
    'space/routes.c', 'space/sandboxes.c', 'space/server.c', 'space/views.c', openapi_source,
    dependencies: api_needs),
  dependencies: api_needs)

unit_tests += {'api': [api_dep], 'openapi': [api_dep]}
fuzz_targets += {'api_body': [api_dep], 'api_head': [api_dep]}
