# From the top of the checkout: docker build --file deploy/Dockerfile --tag berth .
# With --build-context firecracker=FOLDER, the binary `firecracker` there replaces the download.
ARG BASE=debian:trixie-slim

FROM $BASE AS debian
WORKDIR /source
COPY tools/lib.sh tools/packages tools/

FROM debian AS build
RUN bash -c 'source tools/lib.sh && install_packages build' tools/install
COPY meson.build meson_options.txt ./
COPY console console
COPY deploy/manual deploy/manual
COPY docs/configuration.md docs/
COPY src src
ARG JOBS=0
# Nothing is stripped: the agent's digest keys boot snapshots.
RUN meson setup build --prefix=/usr --libexecdir=libexec -Dtests=false -Dwerror=false \
    && meson compile -C build --jobs "$JOBS" \
    && meson install -C build --destdir /installed
# The packages of the libraries that the programs load.
RUN find /installed/usr/bin /installed/usr/libexec -type f -exec ldd {} + 2>/dev/null \
    | awk '$2 == "=>" { print $3 }' | sort -u | xargs realpath | xargs dpkg-query --search \
    | cut -d: -f1 | sort -u >/libraries

FROM debian AS download
RUN bash -c 'source tools/lib.sh && install_packages download' tools/install
COPY deploy/fetch-firecracker deploy/
COPY src/cli/setup/firecracker_release.h src/cli/setup/
RUN deploy/fetch-firecracker /downloaded

FROM scratch AS firecracker
COPY --from=download /downloaded /

FROM debian
COPY --from=build /libraries ./
RUN bash -c 'source tools/lib.sh && install_packages run && apt_get install openssl $(<libraries)' \
        tools/install \
    && apt-get clean && rm -rf /source /var/lib/apt/lists/* \
    && install -d -o 65530 -g 65530 -m 0700 /var/lib/berth
COPY --from=build /installed/usr/bin /usr/bin
COPY --from=build /installed/usr/libexec /usr/libexec
COPY --from=firecracker / /usr/local/bin/
WORKDIR /
ENV BERTH_HOME=/var/lib/berth
USER 65530:65530
EXPOSE 7420 7421
ENTRYPOINT ["berth"]
CMD ["--help"]
