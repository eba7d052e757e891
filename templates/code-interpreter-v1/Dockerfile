# What E2B's code-interpreter SDKs talk to: a Jupyter kernel, already running, behind port 49999.
ARG BASE=base
FROM $BASE
ARG PACKAGES="python3-ipykernel python3-jupyter-client python3-matplotlib python3-pandas"
RUN dpkg --status $PACKAGES >/dev/null 2>&1 || { apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $PACKAGES \
    && apt-get clean && rm -rf /var/lib/apt/lists/*; }
COPY *.py /opt/interpreter/
RUN mkdir -p /home/user
LABEL berth.start="python3 /opt/interpreter/interpreter_server.py" \
      berth.ready="curl --silent --fail http://127.0.0.1:49999/health" \
      berth.memory="1024"
