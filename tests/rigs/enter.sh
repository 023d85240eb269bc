#!/bin/bash
# Process 1 of the engines' rig, started by namespace.py in new namespaces. It moves to a root in memory, where
# the machine's files, sysctls and cgroups cannot be changed and no route leads out, and then runs its arguments.
set -euo pipefail
[ $$ -eq 1 ] || { echo "$0: start it through namespace.py" >&2 && exit 1; }

# A cgroup namespace has its root where its maker stands.
if [ -z "${JOINED:-}" ]; then
	while read -r _ parent; do
		echo 0 >"$parent/cgroup.procs"
	done <<<"$PARENTS"
	JOINED=1 exec unshare --cgroup "$0" "$@"
fi

scratch=$PACKAGES/mnt
root=$scratch/root

bind_read_only() {
	mount --bind -o ro,X-mount.mkdir "$1" "$2"
}

make_root() {
	mount -t tmpfs -o X-mount.mkdir scratch "$scratch"
	mount -t tmpfs -o X-mount.mkdir,mode=755 root "$root"
	mkdir -p "$root"/{run,root,mnt,opt,proc,sys,dev,var/{lib,log}}
	mkdir -m 1777 "$root"/{tmp,var/tmp}
	ln -s usr/{bin,sbin,lib,lib64} "$root"
	ln -s ../run "$root/var/run"
	for folder in usr etc; do
		mkdir "$root/$folder" "$scratch/$folder"{,.work}
		mount -t overlay overlay "$root/$folder" \
			-o "lowerdir=$PACKAGES/$folder:/$folder,upperdir=$scratch/$folder,workdir=$scratch/$folder.work"
	done
	bind_read_only "$SOURCE" "$root/src"
	[ -z "${KORDON_KUBERNETES:-}" ] || bind_read_only "$KORDON_KUBERNETES" "$root/opt/kubernetes"
	# Neither the machine's own programs nor its settings for the engines may stand in for ours.
	for folder in usr/local etc/{docker,containerd,cni}; do
		mount -t tmpfs -o X-mount.mkdir,mode=755 empty "$root/$folder"
	done
	install -D -t "$root/usr/local/bin" "$BUILD/kordon"
	install -D -t "$root/usr/local/libexec/kordon" "$BUILD"/kordon-{sentry,serve}
}

make_devices() {
	mount -t tmpfs -o mode=755 dev "$root/dev"
	cp -a /dev/{null,zero,full,random,urandom,tty} "$root/dev"
	mount -t devpts -o X-mount.mkdir,newinstance,ptmxmode=666 devpts "$root/dev/pts"
	mount -t tmpfs -o X-mount.mkdir shm "$root/dev/shm"
	ln -s pts/ptmx /proc/self/fd "$root/dev"
	ln -s null "$root/dev/kmsg" # the kubelet must be able to open it
}

# Of the sysctls, only net/ belongs to these namespaces. The kubelet insists on three others, and gets stand-ins.
make_proc() {
	mount -t proc proc "$root/proc"
	for folder in "$root"/proc/sys/*; do
		[ "${folder##*/}" = net ] || bind_read_only "$folder" "$folder"
	done
	for name in kernel/panic kernel/panic_on_oops vm/overcommit_memory; do
		cat "/proc/sys/$name" >"$scratch/${name#*/}"
		mount --bind "$scratch/${name#*/}" "$root/proc/sys/$name"
	done
}

make_sys() {
	local cgroups=$root/sys/fs/cgroup
	mount -t sysfs -o ro sysfs "$root/sys"
	mount -t tmpfs -o mode=755 cgroups "$cgroups"
	while read -r name parent; do
		mount --bind -o X-mount.mkdir "$parent" "$cgroups/$name"
	done <<<"$PARENTS"
	# A v2 cgroup hands controllers down only when it has no processes of its own.
	if [ -e "$cgroups/cgroup.controllers" ]; then
		mkdir "$cgroups/init"
		echo $$ >"$cgroups/init/cgroup.procs"
	fi
}

# Both ends of the link are in here, and there is no default route.
make_network() {
	hostname rig
	rm -f /etc/hosts /etc/resolv.conf
	printf '127.0.0.1 localhost\n192.0.2.1 rig\n' >/etc/hosts
	echo 'nameserver 192.0.2.1' >/etc/resolv.conf
	ip link set lo up
	ip link add rig0 up type veth peer name rig1
	ip link set rig1 up
	ip address add 192.0.2.1/24 dev rig0
	for program in ip{,6}tables{,-save,-restore}; do
		ln -sf xtables-nft-multi "/usr/sbin/$program"
	done
}

make_root
make_devices
make_proc
make_sys
cd "$root"
pivot_root . mnt
hash -r
umount --lazy /mnt
mount --make-rshared /
make_network
cd /src
unset PACKAGES SOURCE BUILD PARENTS JOINED
HOME=/root KORDON_RIG=1 PYTHONPATH=/src PYTHONDONTWRITEBYTECODE=1 exec catatonit -- "$@"
