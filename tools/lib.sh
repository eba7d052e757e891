# shellcheck shell=bash
# What the scripts in tools/ share. Sourcing it moves to the top of the checkout.
set -euo pipefail
readonly caller=$PWD
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Debian 12 and 13 both have this release of LLVM, so its tools judge alike on either.
# shellcheck disable=SC2034
readonly llvm=19
readonly last_release=22c144c
readonly venv=$PWD/build/venv

say() {
    printf '==> %s\n' "$*" >&2
}

fail() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 1
}

# A path that the user gave, made absolute.
from_caller() {
    [[ $1 == /* ]] && echo "$1" || echo "$caller/$1"
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        command -v sudo >/dev/null || fail "there is no sudo; as root, run: $*"
        sudo "$@"
    fi
}

apt_get() {
    as_root env DEBIAN_FRONTEND=noninteractive apt-get --quiet --yes --no-install-recommends \
        -o DPkg::Lock::Timeout=300 -o Acquire::Retries=3 "$@" </dev/null >&2
}

# One broken third-party source must not stop an install that does not need it.
refresh_package_lists() {
    apt_get update || say "Some package lists are out of date; going on with them"
}

installed_version() {
    dpkg-query --show --showformat='${db:Status-Status} ${Version}\n' "$1" 2>/dev/null |
        sed -n 's/^installed //p' | head -n 1 || true
}

is_installed() {
    [[ -n $(installed_version "$1") ]]
}

is_available() {
    [[ $(LC_ALL=C apt-cache policy "$1") == *"Candidate: "[0-9]* ]]
}

# first_that TEST "a | b": prints the first name that passes.
first_that() {
    local name

    for name in ${2//|/ }; do
        if "$1" "$name"; then
            echo "$name"
            return
        fi
    done
    return 1
}

# The lines of tools/packages under the given purposes.
listed_packages() {
    awk -v wanted=" $* " '
        { sub(/[ \t]*#.*/, "") }
        /^\[/ { chosen = index(wanted, " " substr($0, 2, length($0) - 2) " "); next }
        chosen && NF' tools/packages
}

# install_packages PURPOSE...: needs neither root nor the network when nothing is missing.
install_packages() {
    local line missing=() names=()

    command -v apt-get >/dev/null ||
        fail "this needs apt; elsewhere, install the likes of tools/packages and build with meson"
    while read -r line; do
        first_that is_installed "$line" >/dev/null || missing+=("$line")
    done < <(listed_packages "$@")
    ((${#missing[@]})) || return 0

    say "Installing packages"
    refresh_package_lists
    for line in "${missing[@]}"; do
        names+=("$(first_that is_available "$line")") || fail "apt has no package $line"
    done
    apt_get install "${names[@]}"
}

add_bookworm_backports() {
    local archive

    [[ $(apt-cache policy) != *n=bookworm-backports* ]] || return 0
    # shellcheck disable=SC2016 # apt expands it
    archive=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Codename: bookworm' |
        sed -n 1p)
    say "Adding /etc/apt/sources.list.d/bookworm-backports.sources, for a newer QEMU"
    as_root tee /etc/apt/sources.list.d/bookworm-backports.sources >/dev/null <<EOF
Types: deb
URIs: ${archive:-http://deb.debian.org/debian}
Suites: bookworm-backports
Components: main
Signed-By: /usr/share/keyrings/debian-archive-keyring.gpg
EOF
    refresh_package_lists
}

# berth needs QEMU 8.2, and Debian 12 has 7.2.
install_backported_qemu() {
    grep -qx VERSION_CODENAME=bookworm /etc/os-release || return 0
    dpkg --compare-versions "$(installed_version qemu-system-x86)" lt 1:8.2 || return 0

    say "Installing QEMU from Debian's backports"
    refresh_package_lists
    add_bookworm_backports
    apt_get install --target-release bookworm-backports qemu-system-x86
}

# install_host PURPOSE...: a QEMU that is new enough, what building takes, and those purposes.
install_host() {
    install_backported_qemu
    install_packages build "$@"
}

# configure FOLDER [MESON OPTIONS]
configure() {
    [[ -e $1/build.ninja ]] || meson setup "$@" >&2
}

# build FOLDER [MESON OPTIONS]
build() {
    say "Building in $1/"
    configure "$@"
    ninja -C "$1" >&2
}

# build_instrumented TARGET...: clang's build with ASan, UBSan and the fuzz targets.
build_instrumented() {
    install_packages build fuzz
    CC=clang-$llvm configure build-fuzz -Dfuzz=true -Db_sanitize=address,undefined -Db_lundef=false
    # Ninja says what is wrong on stdout, among a thousand lines of progress.
    ninja -C build-fuzz "$@" >/dev/null || ninja -C build-fuzz "$@" >&2
}

install_python_tools() {
    ! cmp -s tools/requirements.txt "$venv/requirements.txt" || return 0

    say "Installing Python tools in build/venv/"
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement tools/requirements.txt
    cp tools/requirements.txt "$venv/"
}

# unpack_package NAME: into build/packages/, since installing a server's package would start it.
unpack_package() {
    local folder=build/packages/$1

    [[ ! -d $folder ]] || return 0
    say "Unpacking $1"
    mkdir -p "$folder.new"
    is_available "$1" || refresh_package_lists
    (cd "$folder.new" && apt-get -qq download "$1" 2>/dev/null && dpkg-deb --extract "$1"_*.deb .)
    mv "$folder.new" "$folder"
}

# The server's package has the release's version in its name.
unpack_postgresql() {
    is_available postgresql || refresh_package_lists
    unpack_package "$(apt-cache depends postgresql | grep -om 1 'postgresql-[0-9][0-9]*')"
}

# fetch_from_conda NAME=VERSION: into build/clients/. Without micromamba, its tests are skipped.
fetch_from_conda() {
    local prefix=$PWD/build/clients/${1%=*}

    [[ ! -d $prefix/bin ]] && command -v micromamba >/dev/null || return 0
    say "Fetching $1"
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$1"
}

# Debian 13 has renamed the resolver library that it needs.
unpack_pgbouncer() {
    unpack_package pgbouncer
    unpack_package "$(apt-cache depends pgbouncer | grep -om 1 'libc-\?ares2')"
}

# The tests of upgrades run the last release, from the history.
build_release() {
    local folder=build/release-$last_release

    if [[ ! -d $folder ]]; then
        mkdir -p "$folder.new"
        git archive "$last_release" | tar --extract --directory "$folder.new"
        mv "$folder.new" "$folder"
    fi
    build "$folder/build" "$folder"
    export BERTH_TEST_RELEASED=$PWD/$folder/build
}

# template_packages FOLDER...: the Debian packages that their Dockerfiles install.
template_packages() {
    local folder

    for folder; do
        sed -n 's/^ARG PACKAGES="\(.*\)"$/\1/p' "$folder/Dockerfile"
    done
}

# A root with the code interpreter's packages, which an emulated guest is too slow to install.
make_interpreter_root() {
    local root=build/interpreter-root.tar keyring

    [[ ! -e $root ]] || return 0
    say "Making a root for the code interpreter's tests"
    keyring=$(find /usr/share/keyrings/debian-archive-keyring.* | head -n 1)
    mmdebstrap --quiet --mode=unshare --variant=essential --keyring="$keyring" \
        --aptopt='Acquire::Retries "3"' --dpkgopt=force-unsafe-io \
        --include="curl $(template_packages templates/code-interpreter-v1)" \
        trixie - "deb http://deb.debian.org/debian trixie main" >"$root.part"
    mv "$root.part" "$root"
}

install_node_tools() {
    ! cmp -s tools/package-lock.json build/node/package-lock.json || return 0

    command -v npm >/dev/null || install_packages node
    say "Installing JavaScript tools in build/node/"
    mkdir -p build/node.part
    cp tools/package{,-lock}.json build/node.part/
    npm ci --prefix build/node.part --silent --ignore-scripts --no-audit --no-fund
    rm -rf build/node
    mv build/node.part build/node
}

# prepare_test_home BUILD_FOLDER: tests make their homes from this one, never from the user's.
prepare_test_home() {
    export BERTH_TEST_PREPARED=${BERTH_TEST_PREPARED:-$PWD/build/prepared}
    local given=()

    [[ ${BERTH_TEST_VMM:-} != firecracker || -z ${BERTH_TEST_FIRECRACKER:-} ]] ||
        given=(--firecracker "$BERTH_TEST_FIRECRACKER")
    say "Preparing the tests' home"
    BERTH_HOME=$BERTH_TEST_PREPARED "$1/berth" setup --vmm "${BERTH_TEST_VMM:-qemu}" \
        --accel "${BERTH_TEST_ACCEL:-tcg}" "${given[@]}"
}

install_test_tools() {
    install_python_tools
    install_node_tools
    unpack_package docker-registry
    unpack_postgresql
    fetch_from_conda seaweedfs=4.18
    make_interpreter_root
}

run_unit_tests() {
    say "Running the unit tests in $1/"
    meson test -C "$1" --print-errorlogs --timeout-multiplier "${BERTH_TEST_SLOWDOWN:-1}"
}

# run_end_to_end_tests BUILD_FOLDER [PYTEST ARGS]: each worker takes whole files.
run_end_to_end_tests() {
    local folder=$1 scope=(systemd-run --quiet --no-ask-password --scope -p Delegate=yes)
    shift

    # On cgroup v2, the tests can limit their servers only from a cgroup of their own.
    ((EUID == 0)) || scope+=(--user)
    "${scope[@]}" true 2>/dev/null || scope=()
    install_test_tools
    prepare_test_home "$folder"
    say "Running the end-to-end tests"
    BERTH_TEST_BUILD=$PWD/$folder PATH=$PATH:/usr/sbin:/sbin "${scope[@]}" "$venv/bin/python" \
        -m pytest --numprocesses "${BERTH_TEST_WORKERS:-2}" --dist loadfile "$@"
}

# none_chosen_is_fine ARGUMENT_COUNT COMMAND...: pytest exits 5 when the user's arguments leave it
# no test, as they may in one of several runs.
none_chosen_is_fine() {
    "${@:2}" || { (($? == 5)) && (($1)); }
}
