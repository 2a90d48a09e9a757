# shellcheck shell=busybox
# One backup of the cluster: its Secrets, then its claims, group by group, and then
# retention. It ends with a report, and fails if a claim got no good snapshot.

scripts=${0%/*}
. "$scripts/store.sh"
. "$scripts/api.sh"

# What is left of the Job's 23 hours after these 20 is for marking and pruning.
deadline=$(($(date +%s) + 20 * 3600))
started=$(date +%Y-%m-%dT%H:%M:%SZ)
saved_secrets=0

# rule NAME ARGUMENT... runs NAME.jq.
rule() {
	local name=$1
	shift
	jq -c -L "$scripts" -f "$scripts/$name.jq" "$@"
}

# publish NAME FINISHED keeps the report in a ConfigMap that goes when the Job does.
publish() {
	rule report --null-input --arg run "$POD_NAME" --arg started "$started" --arg finished "$2" --arg repository "$address" \
		--argjson secrets "$saved_secrets" --slurpfile plan /tmp/plan.json --slurpfile results /tmp/results \
		--slurpfile listing /tmp/snapshots.json --slurpfile failure /tmp/failure >/tmp/report.json
	jq --arg name "$1" --slurpfile self /tmp/self.json '{
		apiVersion: "v1", kind: "ConfigMap", data: {report: tojson},
		metadata: {
			$name, labels: {"pilotlight.sh/backup-report": "true"},
			ownerReferences: [$self[0].metadata.ownerReferences[]? | {apiVersion, kind, name, uid}]
		}}' /tmp/report.json >/tmp/configmap.json
	post "$here/configmaps" /tmp/configmap.json || api_failed 'saving the report'
}

finish() {
	local status=$?
	[ $status = 0 ] || [ -s /tmp/failure ] || (fail other "the script ended with status $status") || true
	(publish "$POD_NAME" "$(date +%Y-%m-%dT%H:%M:%SZ)") || status=1
	jq -c '{report: .}' /tmp/report.json
	jq -e 'all(.claims[]; .state != "failed")' /tmp/report.json >/dev/null || status=1
	exit $status
}

# The cluster is read anew for each group, since pods come and go in a long run.
make_plan() {
	get /api/v1/namespaces namespaces
	get /api/v1/nodes nodes
	get /api/v1/persistentvolumeclaims claims
	get /api/v1/persistentvolumes volumes
	get /api/v1/pods pods
	get_optional /apis/volsync.backube/v1alpha1/replicationsources volsync
	(cd /tmp && rule plan --slurp --arg own "$POD_NAMESPACE" namespaces.json nodes.json claims.json volumes.json pods.json volsync.json) >/tmp/next-plan.json
	mv /tmp/next-plan.json /tmp/plan.json
}

next_group() {
	jq -c --slurpfile results /tmp/results '
		first(.groups[] | .claims |= map(select(.key | IN($results[].claim) | not)) | select(.claims != []))' /tmp/plan.json >/tmp/group.json
	[ -s /tmp/group.json ]
}

save_secrets() {
	local count census
	get '/api/v1/secrets?fieldSelector=type!%3Dhelm.sh/release.v1' all-secrets
	get_optional /apis/source.toolkit.fluxcd.io/v1/gitrepositories sources
	get_optional /apis/kustomize.toolkit.fluxcd.io/v1/kustomizations kustomizations
	cd /tmp || return
	(umask 077 && rule secrets --slurp --arg own "$POD_NAMESPACE" all-secrets.json sources.json kustomizations.json >secrets.json)
	count=$(jq '.items | length' secrets.json)
	# A rebuild has to tell a claim that got no snapshot from one that was gone, or wanted none.
	census=$(jq -j '.claims[] | if .reason | IN("opted-out", "volsync", "cloudnative-pg") then ",left-alone=" else ",has=" end + .key' plan.json)
	set -- ask_store backup --host "$CLUSTER_NAME" --tag "$tags,kind=secrets,good,files=$count,bytes=$(wc -c <secrets.json)$census" secrets.json
	progress secrets
	if ! with_lock "$@"; then
		# Any other failure may hide a repository, and a store that has vanished must not start anew unnoticed.
		{ [ "$restic_status" = 10 ] && [ "${INIT:-}" = true ] && ask_store init && "$@"; } || restic_failed
	fi
	rm all-secrets.json secrets.json
	saved_secrets=$count
}

# Only now, when a worker has proved that a snapshot is of one instant, does it count.
mark_good() {
	local snapshots
	snapshots=$(jq -r '.snapshot // empty' /tmp/results)
	# shellcheck disable=SC2086
	[ -z "$snapshots" ] || with_lock ask_store tag --add good $snapshots || restic_failed
	list_snapshots || restic_failed
	cp /tmp/out /tmp/snapshots.json
}

forget_old() {
	local snapshots
	snapshots=$(jq -r -L "$scripts" --arg cluster "$cluster" --arg run "$POD_NAME" \
		'include "snapshot"; include "retention"; snapshots | forgettable($cluster; $run; now)[]' /tmp/snapshots.json)
	[ -n "$snapshots" ] || return 0
	progress pruning
	# shellcheck disable=SC2086
	with_lock run_restic pruning forget --prune $snapshots || restic_failed
}

for file in plan.json snapshots.json results failure; do : >"/tmp/$file"; done
get "$here/pods/$POD_NAME" self
trap finish EXIT
get /api/v1/namespaces/kube-system identity
cluster=$(jq -r .metadata.uid /tmp/identity.json)
tags=pilotlight,cluster=$cluster,born=$(jq -r .metadata.creationTimestamp /tmp/identity.json),run=$POD_NAME
. "$scripts/locks.sh"
. "$scripts/workers.sh"

publish "$POD_NAME-started" ''
wait_for_turn
upload_frugally
make_plan
save_secrets
groups=0
while next_group && [ "$(date +%s)" -lt $deadline ]; do
	groups=$((groups + 1))
	work_on_group $groups $((deadline - $(date +%s) + 1))
	make_plan
done
mark_good
forget_old
