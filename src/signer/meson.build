programs += {'berth-signer': [files('main.c'), [authority_dep, launch_dep]]}
