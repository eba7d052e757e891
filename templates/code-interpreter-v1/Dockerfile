FROM base
ARG PACKAGES="python3-ipykernel python3-jupyter-client python3-matplotlib python3-pandas"
