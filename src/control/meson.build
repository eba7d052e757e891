control_dep = declare_dependency(dependencies: [wire_dep, store_dep])
