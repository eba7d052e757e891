cli_main = files('main.c')
cli_dep = declare_dependency(dependencies: wire_dep)
