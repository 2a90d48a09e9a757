# shellcheck shell=busybox
# Restores SNAPSHOT, on top of BASE if it has one, into /volumes/$CLAIM. It should
# bring FILES files, which take ROOM bytes. With BEFORE_TAGS it replaces what is there,
# after a snapshot with those tags. Without, it takes no lock and spares any data.

scripts=${0%/*}
. "$scripts/store.sh"
. "$scripts/disk.sh"
. "$scripts/files.sh"

: "${SNAPSHOT:?}" "${ROOM:?}"
claim=${CLAIM:?}
volume=/volumes/$claim
before=''

holds_data() { [ -n "$(find "$volume" -mindepth 1 -maxdepth 1 ! -name lost+found)" ]; }

list_volume() { list_files "$volume" /cache/listing || fail other "the volume cannot be read: $(head -n 1 /cache/listing.errors)"; }

check_room() {
	local room
	room=$(($(free_bytes "$volume") + $(used_bytes "$volume")))
	[ "$ROOM" -le $room ] || fail no-room "the snapshot takes $(mebibytes "$ROOM"), and the volume has room for $(mebibytes $room)"
}

snapshot_before() {
	list_volume
	cd /volumes || exit
	progress uploading
	run_restic uploading backup --retry-lock 30m --host "$CLUSTER_NAME" --exclude "$volume/lost+found" \
		--tag "$BEFORE_TAGS,$(size_tags /cache/listing "$(used_bytes "$volume")")" "$claim" || restic_failed
	before=$(new_snapshot)
}

# Restored from the folder above it, the volume's own folder gets its owner and mode too.
restore() {
	local snapshot=$1 name=${claim#*/}
	shift
	run_restic restoring restore "$snapshot:/${claim%/*}" --target "${volume%/*}" --no-lock --overwrite always --sparse --verify \
		--exclude "/$name/$marker" --exclude "/$name/lost+found" \
		--exclude-xattr security.selinux --exclude-xattr 'trusted.*' --exclude-xattr 'system.nfs4*' "$@" || restic_failed
}

# The base was read while the app ran. files.txt says what was there at the instant.
remove_what_had_gone() {
	run_restic restoring dump --no-lock "$SNAPSHOT" /files.txt --target /cache/files.txt || restic_failed
	echo "f ./$marker" >>/cache/files.txt
	list_volume
	types_and_paths /cache/listing | awk 'NR == FNR { there[$0] = 1; next } !($0 in there) { print substr($0, 3) }' /cache/files.txt - |
		(cd "$volume" && with_paths rm -rf)
}

if [ ! -e "$volume/$marker" ] && holds_data; then
	if [ -z "${BEFORE_TAGS:-}" ]; then
		echo '{"result":{"occupied":true}}'
		exit
	fi
	check_room
	ask_store cat snapshot --no-lock "$SNAPSHOT" || restic_failed
	snapshot_before
elif [ -e "$volume/$marker" ]; then
	# An earlier restore has.
	echo '{"touched":true}'
fi
check_room

echo '{"touched":true}'
# The app may have left a link under this name.
[ ! -L "$volume/$marker" ] || rm "$volume/$marker"
echo "pilotlight has not finished restoring the snapshot $SNAPSHOT. Trust no file here." >"$volume/$marker"
sync "$volume/$marker" "$volume"
progress restoring
if [ -n "$BASE" ]; then
	restore "$BASE" --delete
	remove_what_had_gone
	restore "$SNAPSHOT"
else
	restore "$SNAPSHOT" --delete
fi

list_volume
files=$(($(count_files /cache/listing) - 1))
[ -z "$FILES" ] || [ "$files" = "$FILES" ] || fail damaged "$files files came back, of $FILES"
bytes=$(($(count_bytes /cache/listing) - $(stat -c %s "$volume/$marker")))
sync -f "$volume"
modified=$(stat -c %Y "$volume")
rm "$volume/$marker"
touch -d "@$modified" "$volume"
sync "$volume"
printf '{"result":{"files":%s,"bytes":%s,"before":"%s"}}\n' "$files" "$bytes" "$before"
