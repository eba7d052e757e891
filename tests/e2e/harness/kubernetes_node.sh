#!/bin/bash
# Usage: kubernetes_node.sh FOLDER CGROUP...
# Runs containerd, a kubelet and kube-proxy with the settings in FOLDER, in the caller's network
# namespace. They can write only to FOLDER, those cgroups and that namespace's settings, and their
# /dev has no hardware in it.
set -euo pipefail

readonly folder=$1

confine_devices() {
    mkdir -p /run/dev/{net,pts,shm}
    cp -a /dev/{null,zero,full,random,urandom,tty,fd,stdin,stdout,stderr} /run/dev/
    cp -a /dev/net/tun /run/dev/net/
    ln -s null /run/dev/kmsg
    ln -s pts/ptmx /run/dev/ptmx
    mount -n --bind /run/dev /dev
    mount -n -t devpts -o newinstance,ptmxmode=0666 devpts /dev/pts
}

# A kubelet writes these unless it reads what it wants, so it reads them from plain files.
confine_settings() {
    local pair

    mount -n --bind /proc/sys/net /proc/sys/net
    mount -n --rbind /proc/sys /proc/sys
    mount -n -o remount,bind,ro /proc/sys
    for pair in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        echo "${pair#*=}" >"/run/${pair//\//.}"
        mount -n --bind -o ro "/run/${pair//\//.}" "/proc/sys/${pair%=*}"
    done
}

# In the cgroup namespace, each hierarchy's top is the test's own group.
confine_cgroups() {
    local type target options hierarchies

    hierarchies=$(findmnt --raw --noheadings --types cgroup,cgroup2 --output FSTYPE,TARGET,FS-OPTIONS)
    umount -n --lazy /sys
    mount -n -t sysfs -o ro sysfs /sys
    [[ $hierarchies == "cgroup2 /sys/fs/cgroup "* ]] || mount -n -t tmpfs cgroups /sys/fs/cgroup
    while read -r type target options; do
        mkdir -p "$target"
        mount -n -t "$type" -o "$options" "$type" "$target"
    done <<<"$hierarchies"
    if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
        mkdir /sys/fs/cgroup/init
        echo $$ >/sys/fs/cgroup/init/cgroup.procs
        sed 's/[^ ]\+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
    fi
}

confine_files() {
    local name

    mount -n --bind "$folder" "$folder"
    for name in lib log; do
        mkdir -p "$folder/var/$name"
        mount -n --bind "$folder/var/$name" "/var/$name"
    done
    findmnt --list --noheadings --real --output TARGET | while read -r name; do
        [[ $name == "$folder" || $name == /var/lib || $name == /var/log || ! -e $name ]] ||
            mount -n -o remount,bind,ro "$name"
    done
    mount -n --make-rshared /
}

case ${STAGE:-} in
"")
    for cgroup in "${@:2}"; do
        echo $$ >"$cgroup/cgroup.procs"
    done
    STAGE=confine exec unshare --mount --propagation private --pid --uts --ipc --cgroup \
        --kill-child --mount-proc "$0" "$folder"
    ;;
confine)
    mount -n -t tmpfs run /run
    confine_devices
    confine_settings
    confine_cgroups
    confine_files
    hostname host0
    STAGE=run TMPDIR=/run exec setpriv --bounding-set -sys_module,-sys_boot,-sys_time,-sys_rawio \
        "$0" "$folder"
    ;;
run)
    # Nothing starts unless the confinement holds.
    for path in /proc/sys/vm/swappiness /proc/sys/kernel/panic /sys/kernel /etc /usr; do
        [[ ! -w $path ]] || { echo "$path is writable" >&2 && exit 1; }
    done
    [[ ! -e /dev/kvm ]] || exit 1
    cd "$folder"
    containerd --config containerd.toml &>logs/containerd.log &
    until ctr version &>/dev/null; do sleep 0.2; done
    for archive in images/*.tar; do
        ctr --namespace k8s.io images import "$archive"
    done
    kubelet --config kubelet.json --kubeconfig kubeconfig --node-ip "$ADDRESS" &>logs/kubelet.log &
    # Its defaults would resize the machine's table of connections.
    kube-proxy --kubeconfig kubeconfig --conntrack-max-per-core 0 --oom-score-adj 0 \
        --proxy-mode iptables &>logs/kube-proxy.log &
    wait -n
    ;;
esac
