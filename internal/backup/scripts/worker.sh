# shellcheck shell=busybox
# Takes snapshots of one instant of a group of claims, on their node. Each argument
# is the tags of one claim, starting with claim=NAMESPACE/NAME. PODS has the UIDs of
# the pods that may be paused.
#
# restic first reads each volume live. If no file changes, that snapshot is of one
# instant. Otherwise the changes are copied on the node, at the last with the pods
# paused, and restic reads the copy.

scripts=${0%/*}
. "$scripts/store.sh"
notes=/scratch/$POD_NAME/notes copies=/scratch/$POD_NAME/copies record=/pauses/$POD_NAME.paused
. "$scripts/disk.sh"
. "$scripts/files.sh"
. "$scripts/copy.sh"
. "$scripts/narrow.sh"
. "$scripts/pause.sh"
. "$scripts/instant.sh"

claims=''
paused_ticks=0

# result SNAPSHOT REASON DETAIL is the last word on $claim.
result() {
	jq -nc --arg claim "$claim" --arg snapshot "$1" --arg reason "${2:-}" --arg detail "${3:-}" --argjson ticks "$paused_ticks" \
		'{result: {$claim, $snapshot, $reason, $detail, pausedSeconds: ($ticks / 100)}}'
	claims=$(echo "$claims" | grep -vxF "$claim") || true
}

give_up() {
	local reason=other detail='the copy on the node failed'
	[ ! -s "$notes/problem" ] || read -r reason detail <"$notes/problem"
	result '' "$reason" "$detail"
}

# each FUNCTION calls it for each claim, and stops at a failure.
each() {
	for claim in $claims; do "$@" || return; done
}

# each_or_give_up FUNCTION goes on with the claims for which it works.
each_or_give_up() {
	for claim in $claims; do
		rm -f "$notes/problem"
		"$@" || give_up
	done
}

is_restored() { ! grep -q " \./$marker\$" "$notes/$claim/listing" || problem unfinished-restore ''; }

look() {
	! holds_the_store "/volumes/$claim" || problem same-disk '' || return
	list_volume listing || return
	if [ -s "$notes/$claim/listing.recent" ]; then
		sleep 3
		list_volume listing || return
	fi
	is_restored || return
	# From here on, a write to a mapped file shows in its timestamps.
	sync -f "/volumes/$claim"
	used_bytes "/volumes/$claim" >"$notes/$claim/room"
}

# snapshot FOLDER TAGS PATH...
snapshot() {
	local tags
	tags=${TAGS:?},$(cat "$notes/$claim/tags"),$(size_tags "$notes/$claim/listing" "$(cat "$notes/$claim/room")")$2
	cd "$1" || return
	shift 2
	progress uploading
	run_restic uploading backup --retry-lock 30m --cleanup-cache --host "$CLUSTER_NAME" --tag "$tags" --exclude "$PWD/$claim/lost+found" "$@" ||
		[ "$restic_status" = 3 ] || restic_failed
}

snapshot_live() {
	snapshot /volumes '' "$claim" || return
	new_snapshot >"$notes/$claim/live" || return
	if [ "$restic_status" = 3 ]; then
		grep '"message_type":"error"' /tmp/errors >"$notes/errors" || true
		only_vanished "$notes/errors" || problem unreadable "$(restic_words | tr '\n' ' ')" || return
	fi
	# This claim's annotation says that a live snapshot will do.
	! grep -q ',live$' "$notes/$claim/tags" || result "$(cat "$notes/$claim/live")"
}

never_changed() { [ ! -e "$notes/$claim/changed" ] && [ ! -e "$notes/$claim/scope" ] && list_volume next && find_changes && ! has_changes; }

snapshot_instant() {
	local at=$notes/$claim
	if [ ! -e "$at/changed" ]; then
		result "$(cat "$at/live")"
		return
	fi
	is_restored && finish_copy || return
	if [ -e "$at/whole" ]; then
		snapshot "$copies" '' "$claim" || return
	else
		types_and_paths "$at/listing" >"$copies/files.txt" || return
		snapshot "$copies" ",base=$(cat "$at/live")" "$claim" files.txt || return
	fi
	[ "$restic_status" = 0 ] || problem unreadable "$(restic_words | tr '\n' ' ')" || return
	result "$(new_snapshot)"
}

trap 'end_pause "$record" || true; rm -rf "/scratch/$POD_NAME"' EXIT
resume_abandoned
upload_frugally
chmod 700 /scratch /cache
rm -rf /scratch/backup-*
mkdir -p "$copies"
for tags; do
	claim=${tags%%,*} && claim=${claim#claim=}
	mkdir -p "$notes/$claim"
	echo "$tags" >"$notes/$claim/tags"
	claims=${claims:+$claims$'\n'}$claim
done

each_or_give_up look
each_or_give_up snapshot_live
rm -f "$notes/problem"
if ! reach_one_instant; then
	# A claim that never changed has its snapshot all the same.
	for claim in $claims; do never_changed || give_up; done
fi
each_or_give_up snapshot_instant
