# shellcheck shell=bash disable=SC2154
# Makes the drives of the emulated host. tools/kvm-testbed sources this, and sets the variables.

# The packages that hold the libraries which this build links with.
library_packages() {
    find build -maxdepth 1 -type f -executable -name 'berth*' ! -name berth-setup -print0 |
        xargs -0 readelf --dynamic |
        sed -n 's|.*(NEEDED).*\[\(.*\)\]|*/x86_64-linux-gnu/\1|p' | sort -u |
        xargs -d '\n' dpkg-query --search | cut -d : -f 1 | sort -u
}

# A browser is too slow there. QEMU is chosen apart.
root_packages() {
    local line

    listed_packages run suggested test in-testbed | grep -vx 'chromium\|qemu-system-x86' |
        while read -r line; do
            first_that is_installed "$line" || echo "${line%% *}"
        done
    library_packages
}

# The same release as this host, so that the programs built here run there. Sets `root`.
make_root() {
    local release packages sources qemu=qemu-system-x86

    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    grep -qx ID=debian /etc/os-release || fail "the emulated host can only be made on Debian"
    sources=("deb http://deb.debian.org/debian $release main")
    if [[ $release == bookworm ]]; then
        sources+=("deb http://deb.debian.org/debian bookworm-backports main")
        qemu=$(printf '%s/bookworm-backports\n' qemu-system-{x86,common,data} seabios libbrlapi0.8)
    fi
    packages=$({ root_packages && echo "$qemu"; } | paste -sd ,)
    root=$cache/root-$(sha256sum <<<"$release $packages" | cut -c 1-16).ext4
    [[ ! -e $root ]] || return 0

    say "Making the emulated host's root"
    mmdebstrap --quiet --variant=essential --dpkgopt=force-unsafe-io --include="$packages" \
        "$release" "$scratch/root" "${sources[@]}" >&2
    rm -f "$scratch"/root/etc/dpkg/dpkg.cfg.d/*mmdebstrap
    mke2fs -q -t ext4 -d "$scratch/root" "$scratch/root.ext4" 16G >/dev/null
    rm -rf --one-file-system "$scratch/root" "$cache"/root-*.ext4
    mv "$scratch/root.ext4" "$root"
}

# What the tests need from build/ that is large and seldom changes. Sets `tools_drive`.
make_tools_drive() {
    local parts=(build/{venv/lib,venv/requirements.txt,node,packages,interpreter-root.tar})
    local stage=$scratch/tools

    tools_drive=$cache/tools-$(stat --format='%n %Y' "${parts[@]}" | sha256sum | cut -c 1-16).ext4
    [[ ! -e $tools_drive ]] || return 0

    say "Packing the tests' tools for the emulated host"
    [[ -d $venv/lib/$(/usr/bin/python3 -c 'import sys; print("python%d.%d" % sys.version_info[:2])') ]] ||
        fail "build/venv must be of the same Python version as Debian's /usr/bin/python3"
    mkdir -p "$stage/build/venv/bin"
    cp --archive --link --parents "${parts[@]}" "$stage"
    echo 'home = /usr/bin' >"$stage/build/venv/pyvenv.cfg"
    ln -s /usr/bin/python3 "$stage/build/venv/bin/python"
    install -D "$(command -v node)" "$stage/build/node/bin/node"
    mke2fs -q -t ext4 -O ^has_journal -d "$stage" "$stage.ext4" 8G >/dev/null
    rm -rf "$stage" "$cache"/tools-*.ext4
    mv "$stage.ext4" "$tools_drive"
}

kernel_asset() {
    local node=$BERTH_TEST_PREPARED/node

    echo "$node/assets/$(sed -E 's/.*"'"$1"'":"([0-9a-f]+)".*/\1/' "$node/kernel.json")"
}

make_initramfs() {
    install -D "$(command -v busybox)" "$scratch/boot/bin/busybox"
    install tools/testbed/boot "$scratch/boot/init"
    (cd "$scratch/boot" && find . | cpio --quiet --create --format=newc) |
        cat - "$(kernel_asset boot_modules)" >"$scratch/initramfs"
}

# make_run_drive COMMAND...
make_run_drive() {
    mkdir -p "$scratch"/run/{berth,files}
    {
        git ls-files -z --cached --others --exclude-standard
        find build build/{bench,tests} -maxdepth 1 -type f -executable -print0
        find build/deploy/manual build/src/server/store/libstore.a.p -type f -print0
    } | tar --create --null --ignore-failed-read --files-from=- |
        tar --extract --directory="$scratch/run/berth"
    ((${#files[@]} == 0)) || cp "${files[@]}" "$scratch/run/files/"
    [[ -z $firecracker ]] || install "$firecracker" "$scratch/run/firecracker"
    [[ ! -e $record ]] || cp "$record" "$scratch/run/record"
    printf '%q ' exec "$@" >"$scratch/run/command"
    mkfs.erofs --quiet --all-root "$scratch/run.erofs" "$scratch/run"
    rm -rf "$scratch/run"
}

# Boot snapshots and VMMs are left out: this host's are of no use there.
make_volume() {
    local home=$scratch/volume/home

    mkdir -p "$home/node"
    cp -a "$BERTH_TEST_PREPARED"/{FORMAT,token} "$home"
    cp -a --reflink=auto "$BERTH_TEST_PREPARED"/node/{assets,templates,kernel.json} "$home/node"
    truncate --size=40G "$scratch/new-volume"
    if [[ $filesystem == btrfs ]]; then
        mkfs.btrfs --quiet --rootdir "$scratch/volume" "$scratch/new-volume" >/dev/null
    else
        mke2fs -q -t ext4 -d "$scratch/volume" "$scratch/new-volume" >/dev/null
    fi
    mv "$scratch/new-volume" "$volume"
    rm -rf "$scratch/volume"
}
