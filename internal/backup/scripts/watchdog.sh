# shellcheck shell=busybox
# Runs in a pod of its own beside the worker $1, and resumes what that one has
# paused if it dies or hangs.

set -u
scripts=${0%/*}
. "$scripts/pause.sh"

leave() {
	rm -f "/pauses/$1.watchdog"
	resume "/pauses/$1.paused"
}
trap 'leave "$1"' EXIT
trap exit TERM INT

echo $$ >"/pauses/$1.watchdog"
while :; do
	resume_abandoned
	sleep 0.5 &
	wait $!
done
