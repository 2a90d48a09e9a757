# shellcheck shell=busybox
# Reads all the data in the store back. The arguments are for restic.

scripts=${0%/*}
. "$scripts/store.sh"

list_snapshots || restic_failed
progress verifying
run_restic verifying check --read-data "$@" || restic_failed
echo '{"result":{}}'
