# Headless Chromium, already running, with the DevTools protocol on port 9222.
FROM base
ARG PACKAGES="chromium chromium-sandbox fonts-liberation fonts-noto-color-emoji libnss3-tools"
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $PACKAGES \
    && apt-get clean && rm -rf /var/lib/apt/lists/*
COPY --chmod=755 start-browser /usr/local/bin/
USER user
LABEL berth.start="start-browser" \
      berth.ready="curl --silent --fail http://127.0.0.1:9222/json/version" \
      berth.memory="2048"
