# shellcheck shell=busybox
# Tries a store before it is committed. It never creates a repository.

scripts=${0%/*}
. "$scripts/store.sh"
. "$scripts/disk.sh"

# /cache is on the disk where the node keeps its pods.
for folder in /cache /volumes/*; do
	[ ! -d "$folder" ] || ! holds_the_store "$folder" || fail same-disk "on the node $NODE_NAME"
done
if [ "$RESTIC_REPOSITORY" = /repository ]; then
	{ echo probe >/repository/.probe && rm /repository/.probe; } 2>/tmp/errors || fail denied "$(cat /tmp/errors)"
fi

# Its lock shows that the login may write. Another's lock shows the same of someone's.
if ask_store snapshots --tag pilotlight || { [ "$restic_status" = 11 ] && list_snapshots; }; then
	print_snapshots
	echo '{"result":{"exists":true}}'
elif [ "$restic_status" = 10 ]; then
	echo '{"result":{"exists":false}}'
else
	restic_failed
fi
