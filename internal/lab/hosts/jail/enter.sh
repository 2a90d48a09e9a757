#!/bin/sh
# The first process of a jail, in new namespaces: ROOT USR MOUNT_POINTS HOSTNAME SERVER [SOURCE TARGET]...
set -eu
[ $$ = 1 ] || { echo "this script runs only in namespaces of its own" >&2; exit 1; }
root=$1 usr=$2 mount_points=$3 name=$4 server=$5
shift 5

# Without -n, mount would keep notes in this machine's /run.
mount() { command mount -n "$@"; }
mount --make-rprivate /
ip link set lo up
printf %s "$name" >/proc/sys/kernel/hostname

mount --bind "$root" "$root"
cd "$root"
mount --bind usr/local run
mount -t overlay -o "ro,lowerdir=$usr:/usr" overlay usr
mount --move run usr/local
for folder in $mount_points; do
	mount --bind "./$folder" "./$folder"
done

mount -t tmpfs -o mode=755 tmpfs run
mkdir -p run/lab run/sshd run/systemd
mount -t tmpfs -o mode=755 tmpfs dev
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev
mkdir dev/pts
mount -t devpts -o newinstance,ptmxmode=666,gid=5 devpts dev/pts
ln -s pts/ptmx /proc/self/fd dev
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr
# Root could change the kernel's settings through a /proc that it can write to.
mount -t proc -o ro proc proc
while [ $# -gt 0 ]; do
	mount --bind -o ro "$1" "./$2"
	shift 2
done

# Nothing of the jail runs until root has lost the rights to mount, reboot, make devices and set the clock.
umount -n -l /sys /proc
mount -c --move . /
# shellcheck disable=SC2086 # The server is several words.
exec setpriv --inh-caps=-all \
	--bounding-set=-all,+chown,+dac_override,+fowner,+fsetid,+kill,+setgid,+setuid,+sys_chroot,+net_bind_service,+audit_write \
	chroot . $server
