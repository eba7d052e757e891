data_dir = get_option('datadir')
manual = {
  'berth.1': get_option('mandir') / 'man1',
  'berth.conf.5': get_option('mandir') / 'man5',
  'berth': data_dir / 'bash-completion/completions',
  '_berth': data_dir / 'zsh/vendor-completions',
  'berth.fish': data_dir / 'fish/vendor_completions.d',
}
foreach name, folder : manual
  custom_target('manual-' + name, output: name, input: '../../docs/configuration.md',
    command: [find_program('python3'), files('generate.py'), '@OUTPUT@', berth, '@INPUT@'],
    install: true, install_dir: folder, install_mode: 'rw-r--r--')
endforeach
