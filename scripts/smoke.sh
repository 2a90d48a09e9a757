#!/usr/bin/env bash
# The smoke test that the lab and kind share. It runs `pilotlight up` from the
# environment, so it wants a throwaway cluster and an empty repository:
# PILOTLIGHT_URL, PILOTLIGHT_GIT_TOKEN and perhaps PILOTLIGHT_CA_FILE.
set -euo pipefail
: "${PILOTLIGHT_URL:?}" "${PILOTLIGHT_GIT_TOKEN:?}"

[ -z "${PILOTLIGHT_CA_FILE-}" ] || export GIT_SSL_CAINFO=$PILOTLIGHT_CA_FILE

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

check() { printf '== %s\n' "$*"; }
fail() {
	echo "smoke test failed: $*" >&2
	exit 1
}
system() { kubectl --namespace flux-system "$@"; }
# The helper reads the token from the environment, so that no command line shows it.
remote() {
	# shellcheck disable=SC2016
	git -c credential.helper= -c credential.helper='!f() { echo username=git; echo "password=$PILOTLIGHT_GIT_TOKEN"; }; f' "$@"
}

check "up"
pilotlight up

# An object that Flux happens to be reconciling again is briefly not Ready.
check "Flux is Ready"
system wait --for=condition=Ready --timeout=2m fluxinstance/flux kustomization/flux-system helmrelease/flux-operator
kubectl wait --for=condition=Ready --timeout=2m helmrelease --all --all-namespaces

check "Flux took the operator over without restarting it"
revision=$(system get deployment flux-operator -o jsonpath='{.metadata.annotations.deployment\.kubernetes\.io/revision}')
[ "$revision" = 1 ] || fail "the operator's Deployment is at revision $revision"
pods=$(system get pods -l app.kubernetes.io/name=flux-operator \
	-o jsonpath='{.items[*].metadata.creationTimestamp} {.items[*].status.containerStatuses[*].restartCount}')
read -r created restarts <<<"$pods"
[ "$restarts" = 0 ] || fail "want one operator Pod with no restart, got: $pods"
handed_over=$(system get helmrelease flux-operator -o jsonpath='{.metadata.creationTimestamp}')
[[ ! $created > $handed_over ]] || fail "the operator's Pod ($created) is newer than its HelmRelease ($handed_over)"

check "a second up changes nothing"
before=$(remote ls-remote "$PILOTLIGHT_URL")
report=$(pilotlight up -o json)
[[ ${report//[[:space:]]/} == *'"changes":[]'* ]] || fail "it reports changes: $report"
[ "$(remote ls-remote "$PILOTLIGHT_URL")" = "$before" ] || fail "it made a commit"

check "a Secret that sops encrypts arrives decrypted"
remote clone --quiet "$PILOTLIGHT_URL" "$work"
cd "$work"
file=$(system get fluxinstance flux -o jsonpath='{.spec.sync.path}')/smoke.sops.yaml
value=smoke-$RANDOM-$RANDOM
kubectl create secret generic smoke --namespace default --from-literal "value=$value" --dry-run=client -o yaml >"$file"
sops --encrypt --in-place "$file"
grep -q 'value: ENC\[' "$file" || fail "the rule in .sops.yaml leaves the Secret's data in the clear"
git add "$file"
git -c user.name="Test Author" -c user.email=author@example.com -c commit.gpgSign=false commit --quiet -m "Add a Secret"
remote push --quiet
system annotate --overwrite gitrepository flux-system "reconcile.fluxcd.io/requestedAt=$(date +%s)"
kubectl --namespace default wait --for=create --timeout=5m secret/smoke
[ "$(kubectl --namespace default get secret smoke -o go-template='{{.data.value | base64decode}}')" = "$value" ] ||
	fail "the Secret does not hold the value that was encrypted"

echo "smoke test passed"
