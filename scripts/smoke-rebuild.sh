#!/usr/bin/env bash
# The journey that the lab and real k3s share: a blank host becomes a cluster,
# is lost, and comes back with a volume's data. It wants a throwaway host, an
# empty repository as smoke.sh does, and an empty store for backups.
#
#   scripts/smoke-rebuild.sh USER@HOST ERASE [FLAG OF `add backup`]...
#
# ERASE is a line of bash that takes k3s and its data off the host.
set -euo pipefail
: "${PILOTLIGHT_URL:?}" "${PILOTLIGHT_GIT_TOKEN:?}"
server=$1 erase=$2
shift 2

[ -z "${PILOTLIGHT_CA_FILE-}" ] || export GIT_SSL_CAINFO=$PILOTLIGHT_CA_FILE

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

check() { printf '== %s\n' "$*"; }
fail() {
	echo "smoke test failed: $*" >&2
	exit 1
}
# The helper reads the token from the environment, so that no command line shows it.
remote() {
	# shellcheck disable=SC2016
	git -C "$work" -c credential.helper= -c credential.helper='!f() { echo username=git; echo "password=$PILOTLIGHT_GIT_TOKEN"; }; f' "$@"
}
cluster_id() { kubectl get namespace kube-system -o jsonpath='{.metadata.uid}'; }
# The app logs its file once, a moment after it has started.
file_of_app() {
	for _ in {1..60}; do
		kubectl --namespace default logs deployment/diary | grep . && return
		sleep 1
	done
	fail "the app has not shown its file"
}

check "up installs k3s and Flux"
pilotlight up --server "$server" --yes

check "an app writes to a volume"
remote clone --quiet "$PILOTLIGHT_URL" .
cat >"$work/$(kubectl --namespace flux-system get fluxinstance flux -o jsonpath='{.spec.sync.path}')/diary.yaml" <<'END'
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: diary, namespace: default}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 10Mi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: diary, namespace: default}
spec:
  selector: {matchLabels: {app: diary}}
  template:
    metadata: {labels: {app: diary}}
    spec:
      terminationGracePeriodSeconds: 1
      volumes: [{name: data, persistentVolumeClaim: {claimName: diary}}]
      containers:
        - name: diary
          image: docker.io/library/busybox:1.37
          # On an empty volume it makes up a new file, so only a restore can bring the old one back.
          command: [sh, -c, "test -s /data/file || cat /proc/sys/kernel/random/uuid >/data/file; cat /data/file; exec sleep 86400"]
          volumeMounts: [{name: data, mountPath: /data}]
END
remote add --all
remote -c user.name="Test Author" -c user.email=author@example.com -c commit.gpgSign=false commit --quiet -m "Add an app"
remote push --quiet
pilotlight up --yes
written=$(file_of_app)
first_cluster=$(cluster_id)

check "the volume is backed up"
pilotlight add backup --yes "$@"
pilotlight backup now

check "the host loses k3s and its data"
bash -euc "$erase"

check "up rebuilds the cluster from git and the age key"
pilotlight up --yes
[ "$(cluster_id)" != "$first_cluster" ] || fail "the first cluster was never lost"
restored=$(file_of_app)
[ "$restored" = "$written" ] || fail "the app's file held $written, and now holds $restored"

check "a second up changes nothing"
report=$(pilotlight up -o json)
[[ ${report//[[:space:]]/} == *'"changes":[]'* ]] || fail "it reports changes: $report"

echo "smoke test passed"
