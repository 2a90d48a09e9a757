# shellcheck shell=busybox
# Gets past the locks that killed runs have left in the store.

: "${here:?}" "${cluster:?}" "${restic_status=}"

# with_lock COMMAND... waits for a lock in use. restic itself gives up a lock of
# another host when it is 30 minutes old, so waiting longer than that is no use.
with_lock() {
	local _
	for _ in $(seq 70); do
		"$@" && return
		[ "$restic_status" = 11 ] || return 1
		remove_dead_locks || { progress waiting-for-lock && nap 30; }
	done
	"$@"
}

# restic removes one lock only if it is old, and otherwise all at once. So this
# needs each of them to be of a pod of this cluster that no longer runs.
remove_dead_locks() {
	local lock locks
	ask_store list locks --no-lock || restic_failed
	locks=$(cat /tmp/out)
	: >/tmp/locks.json
	for lock in $locks; do
		ask_store cat lock "$lock" --no-lock || return
		cat /tmp/out >>/tmp/locks.json
	done
	get "$here/pods" own-pods
	get "$here/configmaps?labelSelector=pilotlight.sh/backup-report" reports
	if rule locks --slurp --exit-status --arg cluster "$cluster" --slurpfile pods /tmp/own-pods.json --slurpfile reports /tmp/reports.json \
		/tmp/locks.json >/dev/null; then
		ask_store unlock --remove-all || restic_failed
	else
		ask_store unlock || restic_failed
		return 1
	fi
}
