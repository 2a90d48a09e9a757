# shellcheck shell=busybox
# Runs restic against the store whose Secret is mounted at /store, and puts its
# progress and its failures into the log, as one JSON object a line.

set -euo pipefail
export LC_ALL=C TZ=UTC RESTIC_CACHE_DIR=/cache/restic TMPDIR=/cache RESTIC_PROGRESS_FPS="${RESTIC_PROGRESS_FPS:-1}"

for file in /store/RESTIC_* /store/AWS_* /store/B2_*; do
	[ ! -f "$file" ] || export "${file##*/}=$(cat "$file")"
done
[ ! -f /store/CA_CERTIFICATE ] || export RESTIC_CACERT=/store/CA_CERTIFICATE
address=$RESTIC_REPOSITORY
case $address in /* | nfs://*) RESTIC_REPOSITORY=/repository ;; esac
ssh_options="-i /store/SSH_PRIVATE_KEY -o UserKnownHostsFile=/store/SSH_KNOWN_HOSTS -o StrictHostKeyChecking=yes \
-o BatchMode=yes -o ConnectTimeout=30 -o ServerAliveInterval=30"

store_is_full='Save\(.*(no space left|quota|insufficient storage|\(507\)|storage.*(full|threshold)|cap.exceeded)'
store_denies='access denied|permission denied|forbidden|unauthorized|\(40[13]\)|signature|access key id|bucket does not exist|'\
'host key verification|x509|read-only file system'

# The claim that the progress is about.
claim=''
restic_pid=''
connections=5

# Each upload to a bucket holds a whole pack in memory.
upload_frugally() {
	connections=2
	export RESTIC_PACK_SIZE="${RESTIC_PACK_SIZE:-8}"
}

# Stopped in good time, restic takes its lock with it.
stop() {
	[ -z "$restic_pid" ] || { kill "$restic_pid" && wait "$restic_pid"; } || true
	fail interrupted 'the pod was told to stop'
}
trap stop TERM INT

# fail CAUSE MESSAGE
fail() {
	jq -nc --arg cause "$1" --arg message "$2" '{failure: {$cause, $message}}' | tee /tmp/failure
	exit 1
}

# progress STAGE [DONE TOTAL]
progress() {
	printf '{"progress":{"stage":"%s","claim":"%s","done":%s,"total":%s}}\n' "$1" "$claim" "${2:-0}" "${3:-0}"
}

# ask_store ARGUMENT... is for what takes moments. restic would try a dead store
# for a quarter of an hour; this gives up after PATIENCE seconds.
ask_store() { run_restic '' --stuck-request-timeout 30s "$@"; }

# run_restic STAGE ARGUMENT... leaves restic's output in /tmp/out and /tmp/errors.
run_restic() {
	local stage=$1 watcher
	shift
	: >/tmp/errors
	restic --json --option "sftp.args=$ssh_options" --option "s3.connections=$connections" --option "b2.connections=$connections" \
		"$@" >/tmp/out 2>/tmp/errors &
	restic_pid=$!
	watch_restic "$stage" 2>/dev/null &
	watcher=$!
	restic_status=0
	wait "$restic_pid" || restic_status=$?
	restic_pid=''
	{ kill "$watcher" && wait "$watcher"; } 2>/dev/null || true
	return "$restic_status"
}

watch_restic() {
	local stage=$1 seconds=0 last='' now
	while sleep 1 >/dev/null; do
		seconds=$((seconds + 1))
		if restic_said "$store_is_full" || { [ -z "$stage" ] && is_hopeless "$seconds"; }; then
			kill "$restic_pid"
			return
		fi
		[ -n "$stage" ] || continue
		now=$(restic_progress "$stage") || continue
		[ "$now" = "$last" ] || echo "$now"
		last=$now
	done
}

is_hopeless() {
	tail -n 1 /tmp/errors | grep -q 'returned error, retrying' &&
		{ [ "$1" -ge "${PATIENCE:-60}" ] || restic_said "$store_denies"; }
}

# While it checks or prunes, restic reports nothing. What it has read shows that it moves.
restic_progress() {
	local stage=$1 bytes_read
	bytes_read=$(awk '$1 == "rchar:" { printf "%.0f", int($2 / 1048576) * 1048576 }' "/proc/$restic_pid/io")
	tail -n 1 /tmp/out | jq -Rsc --arg stage "$stage" --arg claim "$claim" --argjson read "${bytes_read:-0}" '
		((fromjson? | objects) // {}) as $line
		| if $line.message_type == "status" then
			{$stage, done: (($line.bytes_done // $line.bytes_restored // 0) + ($line.bytes_skipped // 0)), total: ($line.total_bytes // 0)}
		elif $stage == "restoring" and $line.message_type == "summary" then {stage: "verifying", done: $read}
		else {$stage, done: $read} end
		| {progress: (. + {$claim})}'
}

restic_said() { grep -Eiq "$1" /tmp/errors; }

restic_words() {
	tail -n 20 /tmp/errors | jq -Rrs '
		[splits("\n") | ((fromjson? | objects | .message // .error.message) // .)
			| sub(" returned error, retrying after [^ ]*:"; ":") | select(test("\\S") and (test("signal terminated|context canceled|^ *restic repair ") | not))]
		| reduce .[] as $line ([]; . - [$line] + [$line]) | .[-3:] | join("\n") | .[:800]'
}

# restic_failed ends the script with the cause of restic's last failure.
restic_failed() {
	local cause=other
	case $restic_status in
	10) cause=no-repository ;;
	11) cause=locked ;;
	12) cause=wrong-password ;;
	*)
		if restic_said "$store_is_full"; then
			cause=store-full
		elif restic_said 'no space left|quota exceeded'; then
			cause=no-room
		elif restic_said 'ciphertext verification failed|repository contains errors|invalid data returned|unexpected content|not found in (repository|index)|<data/.*(does not exist|no such file)'; then
			cause=damaged
		elif restic_said "$store_denies"; then
			cause=denied
		elif restic_said 'returned error, retrying|unable to open (repository|config)'; then
			cause=unreachable
		fi
		;;
	esac
	fail "$cause" "$(restic_words)"
}

# The ID of the snapshot that restic has just taken.
new_snapshot() { tail -n 1 /tmp/out | jq -er .snapshot_id; }

# list_snapshots leaves pilotlight's snapshots in /tmp/out.
list_snapshots() { ask_store snapshots --no-lock --tag pilotlight; }

print_snapshots() { jq -c '.[] | {snapshot: {id, time, hostname, tags}}' /tmp/out; }
