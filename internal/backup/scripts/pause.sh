# shellcheck shell=busybox
# Pauses and resumes the processes of pods. /pauses is a folder of the node, in which
#
#   WORKER.paused    has the worker's PID and its deadline, and then each PID that it stops
#   WORKER.watchdog  has the PID of the watchdog that runs beside the worker

# With the half second that a watchdog may take to notice, a pause stays under ten.
pause_limit=9

# Hundredths of a second, on a clock that is never set.
ticks() {
	local up _
	read -r up _ </proc/uptime
	echo "${up%.*}${up#*.}"
}

# processes_of POD_UID... goes by the cgroups, which the kubelet names after a pod in one of two ways.
processes_of() {
	local uid
	for uid; do
		grep -lsF -e "pod$uid" -e "pod${uid//-/_}" /proc/[0-9]*/cgroup || true
	done | cut -d / -f 3 | sort -nu
}

# pause RECORD POD_UID... stops parents before their children, which would otherwise
# be seen to stop, and looks again for those that were born meanwhile.
pause() {
	local record=$1 pids
	shift
	pids=$(processes_of "$@")
	[ -n "$pids" ] || return
	paused_at=$(ticks)
	echo "$$ $((paused_at + pause_limit * 100))" >"$record" || return
	(sleep $pause_limit && resume "$record") >/dev/null 2>&1 &
	timer=$!
	while [ -n "$pids" ]; do
		echo "$pids" >>"$record" || return
		# shellcheck disable=SC2086
		kill -STOP $pids 2>/dev/null || true
		pids=$(processes_of "$@" | grep -vxFf "$record") || true
	done
	wait_until_still "$record"
}

# A thread stops only when its write is done.
wait_until_still() {
	local _
	for _ in $(seq 40); do
		# shellcheck disable=SC2046
		[ -n "$(grep -ls '^State:.[RSD]' $(sed '1d; s|.*|/proc/&/task/*/status|' "$1") || true)" ] || break
		sleep 0.05
	done
}

resume() { sed 1d "$1" 2>/dev/null | sort -rn | xargs -r kill -CONT 2>/dev/null || true; }

# end_pause RECORD keeps the longest pause in paused_ticks, and fails if this one ran out of time.
end_pause() {
	[ -e "$1" ] || return 0
	resume "$1"
	local took=$(($(ticks) - paused_at))
	rm -f "$1"
	{ kill "$timer" && wait "$timer"; } 2>/dev/null || true
	[ "$took" -lt $((pause_limit * 100)) ] || took=$((pause_limit * 100))
	[ "$took" -le "${paused_ticks:-0}" ] || paused_ticks=$took
	[ "$took" -lt $((pause_limit * 100)) ]
}

# resume_abandoned ends each pause whose worker is dead or late.
resume_abandoned() {
	local record worker deadline
	for record in /pauses/*.paused; do
		{ read -r worker deadline <"$record"; } 2>/dev/null || continue
		if ! is_alive "$worker"; then
			resume "$record"
			rm -f "$record"
		elif [ "$(ticks)" -ge "$deadline" ]; then
			resume "$record"
		fi
	done
}

is_alive() { grep -qs '^State:.[^ZX]' "/proc/$1/status"; }

is_watched() { [ -s "/pauses/$1.watchdog" ] && is_alive "$(cat "/pauses/$1.watchdog")"; }
