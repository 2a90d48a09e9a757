# The report of a run. A claim counts as saved only if the store lists a good
# snapshot of it from this run.
include "snapshot";

[$listing[0] // [] | snapshots[] | select(.good and (.["before-restore"] | not))] as $good
| {
	$run, $repository, $started, $secrets,
	finished: (if $finished == "" then null else $finished end),
	failure: $failure[0].failure,
	claims: [$plan[0].claims[]?
		| . as $claim
		| ($good | map(select(.["claim-uid"] == $claim.uid)) | max_by(.time)) as $last
		| (first($good[] | select(.run == $run and .["claim-uid"] == $claim.uid)) // null) as $saved
		| (first($results[] | select(.claim == $claim.key)) // null) as $result
		| {namespace, claim, uid, lastGood: $last.time, pausedSeconds: $result.pausedSeconds}
		+ if $saved then {state: "saved", snapshot: $saved.id, bytes: ($saved.bytes | tonumber)}
		elif ($result.reason // "") != "" then {state: "failed"} + ($result | {reason, detail})
		elif $claim.state then $claim | {state, reason, detail}
		else {state: "failed", reason: "unfinished"} end]
}
| del(.. | nulls)
