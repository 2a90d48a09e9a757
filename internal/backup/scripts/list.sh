# shellcheck shell=busybox
# Lists the snapshots, and writes nothing to the store.

scripts=${0%/*}
. "$scripts/store.sh"

list_snapshots || restic_failed
print_snapshots
echo '{"result":{}}'
