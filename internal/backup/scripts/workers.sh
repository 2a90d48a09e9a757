# shellcheck shell=busybox
# Starts a worker for a group of claims, follows it, and adds its results to /tmp/results.

: "${here:?}" "${cluster:?}" "${tags:?}" "${refusal=}"

# A Pi may take this long to pull the image.
start_limit=600

# One run works at a time. Workers that are there before it starts any belong to a killed one.
wait_for_turn() {
	local pod
	while get "$here/pods?labelSelector=pilotlight.sh/backup-role%3Drun" runs && jq -e --arg self "$POD_NAME" '
		def is_starting: .status.phase == "Pending" and (.metadata.creationTimestamp | fromdateiso8601) > now - 300;
		[.items[] | select(.metadata.name == $self or ((.status.phase == "Running" or is_starting) and .metadata.deletionTimestamp == null))]
		| min_by(.metadata | [.creationTimestamp, .name]) | .metadata.name != $self' /tmp/runs.json >/dev/null; do
		progress waiting-for-run
		nap 3
	done
	get "$here/pods?labelSelector=pilotlight.sh/backup-worker" orphans
	for pod in $(jq -r '.items[].metadata.name' /tmp/orphans.json); do delete_pod "$pod"; done
}

# work_on_group NUMBER SECONDS backs up the claims of /tmp/group.json.
work_on_group() {
	local worker="backup-${cluster:0:8}-${POD_NAME##*-}-$1" pod pods=''
	why='the worker ended without a result'
	: >/tmp/log
	rule pods --arg name "$worker" --arg tags "$tags" --argjson seconds "$2" --slurpfile self /tmp/self.json /tmp/group.json >/tmp/workers
	while read -r pod; do
		echo "$pod" >/tmp/pod.json
		post "$here/pods" /tmp/pod.json || api_failed 'creating a worker'
		pods="$(jq -r .metadata.name /tmp/pod.json) $pods"
	done </tmp/workers
	follow "$worker"
	request "$here/pods/$worker/log" /tmp/log || true
	jq -Rnc --arg why "$why" --slurpfile group /tmp/group.json '
		[inputs | fromjson? | objects] as $lines
		| ([$lines[].failure // empty] | last // {cause: "worker", message: $why}) as $failure
		| $group[0].claims[].key as $claim
		| [$lines[].result | select(.claim == $claim)] | last // {$claim, reason: $failure.cause, detail: $failure.message}' /tmp/log >>/tmp/results
	grep -v '^{' /tmp/log | tail -n 20 >&2 || true
	for pod in $pods; do delete_pod "$pod"; done
}

# follow POD passes on its progress until it ends. If it ends badly, $why says how.
follow() {
	local began polls=0 last='' now phase
	began=$(date +%s)
	while :; do
		if ! request "$here/pods/$1" /tmp/pod.json; then
			[ "$refusal" = 404 ] || api_failed "reading the pod $1"
			why='the worker was deleted'
			return
		fi
		read -r phase why <<-EOF
			$(jq -r '[if .metadata.deletionTimestamp then "Failed", "the worker was deleted" else .status.phase, "the worker is \(.status.phase)" end,
				(.status | .message, (.containerStatuses[]?.state[] | .reason, .message) | values | "(\(.))")] | join(" ") | gsub("\n"; " ")' /tmp/pod.json)
		EOF
		case $phase in
		Succeeded | Failed) return ;;
		Running)
			now=$(request "$here/pods/$1/log?tailLines=1" - | grep '^{"progress"') || now=$last
			[ "$now" = "$last" ] || echo "$now"
			last=$now
			;;
		*) [ $polls = 0 ] || may_yet_start "$1" $(($(date +%s) - began)) || return 0 ;;
		esac
		polls=$((polls + 1))
		nap $((polls < 20 ? 1 : 5))
	done
}

# may_yet_start POD SECONDS
may_yet_start() {
	local missing
	get "$here/events?fieldSelector=involvedObject.name%3D$1" events
	missing=$(jq -r '[.items[].message | values | select(contains("hostPath type check failed"))][0] // ""' /tmp/events.json)
	why=${missing:-$why}
	[ -z "$missing" ] && [ "$2" -lt $start_limit ]
}
