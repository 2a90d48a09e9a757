#!/usr/bin/env bash
# Prints the folder that holds the layers of the lab's images, after making them from this machine's programs if it is missing.
set -euo pipefail

scripts=$(cd "$(dirname "$0")" && pwd)
files=$scripts/../internal/lab/podrunner/images
cache=${XDG_CACHE_HOME:-$HOME/.cache}/pilotlight/lab
images=$cache/images-$(uname -m)-$(cat "$0" "$scripts/lab-restic.sh" "$files"/* | sha256sum | cut -c1-16)

# Applets of Debian's busybox that Alpine's lacks, and the other way round.
not_in_alpine=' ar ascii crc32 cttyhack devmem dpkg dpkg-deb ed httpd mim nuke patch rpm rpm2cpio svc svok telnet telnetd tftp ts w xz '
not_in_debian=(cksum comm flock nice nohup printenv split)

missing() {
	echo "The lab's images need $1. On Debian or Ubuntu, install the package $2." >&2
	exit 1
}

# libraries LAYER FILE... copies what the files load into the layer.
libraries() {
	local layer=$1
	shift
	{ ldd "$@" 2>/dev/null || true; } | sed -n 's|^\t[^/]*\(/[^ ]*\) (.*|\1|p' | sort -u | xargs -r cp -L --parents -t "$layer"
}

# program LAYER NAME PACKAGE [FOLDER] copies one of this machine's programs into the layer.
program() {
	local path
	path=$(PATH=/usr/bin:/bin:$PATH type -P "$2") || missing "$2" "$3"
	install -D "$path" "$1/${4:-usr/bin}/$2"
	libraries "$1" "$path"
}

base() {
	local name
	program base busybox busybox-static bin
	mkdir -p base/{etc/ssl/certs,home,root,run,usr/bin,usr/share,var}
	mkdir -m 1777 base/tmp base/var/tmp
	ln -s ../run base/var/run
	for name in $(base/bin/busybox --list); do
		[[ "$not_in_alpine busybox " = *" $name "* ]] || ln -s busybox "base/bin/$name"
	done
	ln -s /bin/busybox base/usr/bin/env
	for name in "${not_in_debian[@]}"; do
		program base "$name" "coreutils or util-linux"
	done
	program base openssl openssl usr/libexec
	install "$files/openssl.sh" base/usr/bin/openssl
	printf '%s\n' root:x:0:0:root:/root:/bin/sh postgres:x:70:70::/var/lib/postgresql:/bin/sh nobody:x:65534:65534:nobody:/:/bin/false >base/etc/passwd
	printf '%s\n' root:x:0: postgres:x:70: nobody:x:65534: >base/etc/group
	cp -a /usr/share/zoneinfo base/usr/share || missing "time zones" tzdata
}

restic() {
	local restic
	restic=$("$scripts/lab-restic.sh")
	install -D "$restic" restic/usr/bin/restic
	libraries restic "$restic"
	program restic jq jq
	program restic ssh openssh-client
}

postgres() {
	local home path
	home=$(printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -n 1)
	[ -x "$home" ] || missing PostgreSQL postgresql
	home=${home%/bin/initdb}
	mkdir -p postgres/{run,usr/local/bin,var/lib/postgresql}
	mkdir -m 1777 postgres/{run/postgresql,var/lib/postgresql/data}
	# The compiler of queries would bring all of LLVM.
	tar -C / -c --exclude='llvmjit*' --exclude=bitcode "${home#/}" "usr/share/postgresql/${home##*/}" | tar -C postgres -x
	libraries postgres "postgres$home"/bin/* "postgres$home"/lib/*.so
	for path in "$home"/bin/*; do
		ln -s "$path" postgres/usr/local/bin
	done
	install "$files/postgres.sh" postgres/usr/local/bin/docker-entrypoint.sh
}

if [ ! -d "$images" ]; then
	mkdir -p "$cache"
	exec 9>"$images.lock"
	flock 9
	if [ ! -d "$images" ]; then
		umask 022
		rm -rf "$images.partial"
		mkdir "$images.partial"
		cd "$images.partial"
		base
		restic
		program sqlite3 sqlite3 sqlite3
		postgres
		mv "$images.partial" "$images"
	fi
fi
echo "$images"
