# Docker's engine, already running inside the sandbox.
FROM base
ARG PACKAGES="docker.io docker-cli iptables"
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $PACKAGES \
    && apt-get clean && rm -rf /var/lib/apt/lists/*
RUN usermod --append --groups docker user
LABEL berth.start="dockerd" berth.ready="docker version" berth.memory="2048"
