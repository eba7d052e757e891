subdir('store')
subdir('control')
subdir('builder')
subdir('api')

server_confine_dep = declare_dependency(sources: files('confine.c'), dependencies: launch_dep)
programs += {'berth-server': [files('main.c'), [api_dep, cluster_dep, server_confine_dep, task_dep]]}

unit_tests += {'server_filter': [server_confine_dep]}
