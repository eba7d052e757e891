#!/bin/bash
# The steps of `berth setup` that drive Debian's tools. src/cli/setup/setup_folder.c starts one as root of
# private mount and PID namespaces, in the work folder, with MIRROR set or empty.
#
# A step's product gets its final name only when it is whole, and downloads stay in the work
# folder, so a step can be killed at any instant and run again.
set -euo pipefail
umask 022

readonly suite=trixie
readonly debian=http://deb.debian.org/debian
readonly keyring=/usr/share/keyrings/debian-archive-keyring.gpg
# apt wants absolute paths that its own account can reach, and a home's path may be neither short
# nor open. The work folder is mounted here.
readonly work=/var/tmp

readonly boot_modules=(virtio_mmio virtio_blk virtio_net virtio_console virtio_rng
    vmw_vsock_virtio_transport vmgenid erofs ext4 overlay)
readonly template_packages=(bash ca-certificates curl git iproute2 kmod less netbase procps
    python-is-python3 python3 python3-pip python3-venv sudo)

say() {
    echo "  $*" >&2
}

# source_entry URL SUITES
source_entry() {
    printf 'Types: deb\nURIs: %s\nSuites: %s\nComponents: main\nSigned-By: %s\n\n' \
        "$1" "$2" "$keyring"
}

debian_sources() {
    source_entry "$debian" "$suite $suite-updates"
    source_entry "$debian-security" "$suite-security"
}

mirror_sources() {
    local mirror=${MIRROR%/}

    source_entry "$mirror" "$suite"
    rm -f apt/probe
    if /usr/lib/apt/apt-helper -o Acquire::Retries=0 download-file \
        "$mirror-security/dists/$suite-security/InRelease" "$work/apt/probe" >/dev/null 2>&1; then
        source_entry "$mirror-security" "$suite-security"
    else
        say "$mirror-security does not answer; building without Debian's security updates"
    fi
}

# Of the host's apt settings only the proxies count. Its sources, keys and pins are never read.
prepare_apt() {
    eval "$(apt-config shell http_proxy Acquire::http::Proxy https_proxy Acquire::https::Proxy)"
    export http_proxy https_proxy

    mkdir -p apt/{etc/{apt.conf.d,preferences.d,sources.list.d},lists/partial,cache} \
        packages/partial
    : >apt/status
    cat >apt/apt.conf <<EOF
Dir::Etc "$work/apt/etc";
Dir::State "$work/apt";
Dir::State::status "$work/apt/status";
Dir::Cache "$work/apt/cache";
APT::Architecture "amd64";
APT::Architectures "amd64";
APT::Sandbox::User "root";
Acquire::Languages "none";
Acquire::Retries "3";
EOF
    export APT_CONFIG=$work/apt/apt.conf
    if [[ -n $MIRROR ]]; then mirror_sources; else debian_sources; fi \
        >apt/etc/sources.list.d/debian.sources
}

unpack_kernel_package() {
    local package

    say "reading Debian's package lists"
    apt-get -qq update --error-on=any
    package=$(apt-cache depends linux-image-cloud-amd64 |
        sed -n 's/^ *Depends: \(linux-image-[0-9].*\)/\1/p')
    say "downloading $package"
    (cd apt && apt-get -qq download "$package")
    say "unpacking it"
    dpkg-deb --extract "$(printf '%s\n' apt/"$package"_*.deb | sort -V | tail -n 1)" tree
    # Releases of kmod differ in which of the two they look under.
    ln -s usr/lib tree/lib
}

# Makes kernel/: vmlinuz, modules.erofs, and boot/ with modules numbered in the order to load them.
step_kernel() {
    local release modules number=0 module

    rm -rf tree draft
    mkdir -p draft/boot
    prepare_apt
    unpack_kernel_package
    release=$(basename tree/usr/lib/modules/*)
    modules=tree/usr/lib/modules/$release

    find "$modules" -name '*.ko.xz' -print0 | xargs -0 -r -n 100 -P "$(nproc)" xz --decompress
    depmod --config /dev/null --basedir "$work/tree" "$release"
    # crc32c-intel is an optional speed-up that refuses to load on some CPU models.
    modprobe --config /dev/null --dirname "$work/tree" --set-version "$release" --show-depends \
        --all "${boot_modules[@]}" |
        awk '$1 == "insmod" && !/crc32c-intel/ && !seen[$2]++ { print $2 }' >draft/order
    while read -r module; do
        number=$((number + 1))
        cp "$module" "$(printf 'draft/boot/%02d-%s' "$number" "${module##*/}")"
    done <draft/order

    mkfs.erofs --quiet draft/modules.erofs "$modules"
    mv "tree/boot/vmlinuz-$release" draft/vmlinuz
    rm -rf tree
    sync --file-system draft
    mv draft kernel
}

# Makes no-modules.erofs, the modules drive of a kernel that has its drivers built in.
step_no_modules() {
    rm -rf tree
    mkdir tree
    mkfs.erofs --quiet -T0 -U 00000000-0000-0000-0000-000000000000 no-modules.draft tree
    mv no-modules.draft no-modules.erofs
}

install_debian() {
    # shellcheck disable=SC2016 # mmdebstrap runs the hooks, with the new root as $1
    env -u APT_CONFIG mmdebstrap --mode=unshare --variant=minbase --architectures=amd64 \
        --include="${template_packages[*]}" --keyring="$keyring" \
        --aptopt='Acquire::Retries "3"' --dpkgopt=force-unsafe-io --skip=essential/unlink \
        --setup-hook='mkdir -p "$1/var/cache/apt/archives"' \
        --setup-hook="mount -n --bind $work/packages"' "$1/var/cache/apt/archives"' \
        --customize-hook='umount -n "$1/var/cache/apt/archives"' \
        "$suite" "$work/tree" - <apt/etc/sources.list.d/debian.sources 2>&1 |
        sed --unbuffered '/^I: running --.*-hook/d; /cannot infer signed-by/d; s/^I: /  /' >&2
}

# mmdebstrap copies in the host's name and resolver, and the sources that it was given.
forget_host() {
    rm -rf tree/etc/{hostname,resolv.conf,apt/sources.list,apt/sources.list.d/*} tree/dev/* \
        tree/etc/apt/apt.conf.d/*mmdebstrap tree/etc/dpkg/dpkg.cfg.d/*mmdebstrap
    debian_sources >tree/etc/apt/sources.list.d/debian.sources
    echo sandbox >tree/etc/hostname
    : >tree/etc/resolv.conf
    printf '127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n' >tree/etc/hosts
}

furnish() {
    chroot tree useradd --create-home --uid 1000 --shell /bin/bash user
    printf 'Defaults !fqdn\nuser ALL=(ALL:ALL) NOPASSWD: ALL\n' >tree/etc/sudoers.d/user
    chmod 0440 tree/etc/sudoers.d/user
    printf '[global]\nbreak-system-packages = true\nroot-user-action = ignore\n' >tree/etc/pip.conf
    echo 'Acquire::Languages "none";' >tree/etc/apt/apt.conf.d/50no-translations
    echo LANG=C.UTF-8 >tree/etc/default/locale
}

# Makes base.erofs. Python's packages compile their own bytecode as they are installed.
step_template() {
    rm -rf tree
    prepare_apt
    install_debian
    furnish
    forget_host
    say "packing the image"
    mkfs.erofs --quiet base.draft tree
    sync base.draft
    mv base.draft base.erofs
    rm -rf tree
}

# Without root, only this namespace may remove the files of the image's other accounts.
step_clean() {
    find . -mindepth 1 -delete
}

if (($$ != 1)); then
    echo "This is a part of berth; run berth setup." >&2
    exit 2
fi
mount -n -t proc proc /proc
mount -n --no-canonicalize --bind . "$work"
cd "$work"
chmod 0755 .
export TMPDIR=$work
"step_$1"
