programs += {'berth-signer': [files('main.c'), authority_dep]}
