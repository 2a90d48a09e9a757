# shellcheck shell=busybox
# What is known about the disk of a folder.

# disk_of FOLDER gives the same answer for all the partitions of a disk.
disk_of() {
	local number device
	number=$(stat -c %d "$1")
	device=/sys/dev/block/$((number >> 8 & 4095)):$((number & 255 | number >> 12 & 1048320))
	if [ -e "$device/partition" ]; then
		dirname "$(readlink -f "$device")"
	else
		readlink -f "$device" || echo "$device"
	fi
}

# holds_the_store FOLDER: the store is a folder, and would be lost with this one.
holds_the_store() { [ "${address:?}" != "${address#/}" ] && [ "$(disk_of /repository)" = "$(disk_of "$1")" ]; }

free_bytes() { echo $(($(stat -f -c '%a * %S' "$1"))); }

used_bytes() { { du -sk "$1" 2>/dev/null || true; } | awk '{ printf "%.0f\n", $1 * 1024 }'; }

# spare_bytes FOLDER is what a copy may take. The kubelet evicts pods from a node
# whose disk is nine tenths full; past that, only small files are copied.
spare_bytes() {
	local free spare
	free=$(free_bytes "$1")
	spare=$((free - $(stat -f -c '%b * %S' "$1") / 10))
	echo $((spare > free / 20 ? spare : free / 20))
}

mebibytes() { echo "$((($1 + 1048575) / 1048576)) MiB"; }
