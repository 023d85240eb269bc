#!/tools/busybox sh
# shellcheck shell=dash
# Process 1 of the machine that qemu.py boots. It runs /command and turns the machine off.
set -eu
[ $$ -eq 1 ] || exit 1
/tools/busybox mkdir /applets
/tools/busybox --install -s /applets
export PATH=/applets

# pivot_root, which runtimes use, cannot leave the initial root.
if [ -d /modules ]; then
	for module in /modules/*; do
		insmod "$module"
	done
	mkdir /new
	mount -t tmpfs -o mode=755 root /new
	mkdir -p /new/opt/rig
	cp -a /tools /new/opt/rig/bin
	cp /init /command /new
	ln -s opt/rig/bin /new/tools
	exec switch_root /new /init
fi

mkdir -p /usr /src /proc /sys /dev /run /etc /root /var/log
mkdir -m 1777 /tmp /var/tmp
ln -s usr/bin usr/sbin usr/lib usr/lib64 /
for share in usr src; do
	mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 "$share" "/$share"
done
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t debugfs debugfs /sys/kernel/debug
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t devtmpfs dev /dev
mkdir /dev/pts
mount -t devpts devpts /dev/pts
echo 'root:x:0:0::/root:/bin/sh' >/etc/passwd

cd /src
echo "Linux $(uname -r)"
export PATH=/opt/rig/bin:/usr/bin:/bin HOME=/root KORDON_RIG=1 PYTHONPATH=/src PYTHONDONTWRITEBYTECODE=1
catatonit -- /bin/sh /command || true
/applets/poweroff -f
