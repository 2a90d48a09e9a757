# shellcheck shell=busybox
# Brings the copies of a worker's claims to one instant. Two equal listings around
# the last copy prove it, whether or not the pods were paused between them.

: "${notes:?}" "${record:?}" "${pause_limit:?}" "${claim=}"

# If listing the files takes longer than this, a pause looks only at the busy folders.
full_listing_ticks=100

catch_up_live() {
	local began
	began=$(ticks)
	list_volume next && find_changes || return
	listing_ticks=$((listing_ticks + $(ticks) - began))
	if has_changes; then
		quiet=false
		cat "$notes/$claim/new" >>"$notes/$claim/busy" || return
		flush_changes
		copy_all_if_small
		began=$(ticks)
		copy_changes || return
		copy_ticks=$((copy_ticks + $(ticks) - began))
	fi
	accept_listing
}

# catch_up ROUNDS SECONDS_BETWEEN leaves $quiet true if the volumes came to rest by themselves.
catch_up() {
	local round
	for round in $(seq "$1"); do
		quiet=true listing_ticks=0 copy_ticks=0
		[ "$round" = 1 ] || sleep "$2"
		each catch_up_live || return
		! $quiet || break
		claim='' && progress copying "$round"
	done
}

catch_up_paused() { list_volume next && find_changes && { ! has_changes || copy_changes; } && accept_listing; }

is_unchanged() {
	list_volume next || return
	cmp -s "$notes/$claim/listing" "$notes/$claim/next" || problem kept-changing 'they changed even while its pods were paused'
}

copy_while_paused() {
	local _ status=0
	for _ in $(seq 120); do
		! is_watched "$POD_NAME" || break
		sleep 1
	done
	is_watched "$POD_NAME" || problem not-paused 'the watchdog does not run' || return
	claim='' && progress pausing
	# shellcheck disable=SC2086
	if pause "$record" $PODS; then
		each catch_up_paused && each is_unchanged || status=1
	else
		problem not-paused 'the processes of its pods were not found' || status=1
	fi
	end_pause "$record" || [ $status = 0 ] || problem too-busy "a pause of $pause_limit s was too short to copy what changes" || true
	return $status
}

reach_one_instant() {
	local _
	if [ -z "$PODS" ]; then
		catch_up 8 3 && { $quiet || problem kept-changing "$UNPAUSED"; }
		return
	fi
	for _ in 1 2 3; do
		catch_up 2 0 || return
		! $quiet || return 0
		[ "$copy_ticks" -lt $((pause_limit * 100)) ] ||
			problem too-busy "what changes takes $((copy_ticks / 100)) s to copy, and a pause may last $pause_limit s" || return
		if [ "$listing_ticks" -lt $full_listing_ticks ]; then
			copy_while_paused
			return
		fi
		each narrow && copy_while_paused && each widen || return
		! each stayed_in_scope || return 0
	done
	problem too-busy 'it has too many files to list in a pause, and they change all over it'
}
