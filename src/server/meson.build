subdir('store')
subdir('control')
subdir('builder')
subdir('api')
