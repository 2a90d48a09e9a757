#!/usr/bin/env bash
# Three blank hosts become a cluster, are all re-flashed, and come back with their data. Run it with `make demo`.
set -euo pipefail
: "${LAB_DIR:?the demo re-flashes its hosts, so it runs only in the lab: make demo}"

lab=$(dirname "$0")/lab.sh
step() { printf '\n== %s\n' "$*"; }
# The lab keeps each host's files in a folder, so a volume can be read from here.
volume() { kubectl get pv "$(kubectl -n notes get pvc data -o jsonpath='{.spec.volumeName}')" -o jsonpath='{.spec.local.path}'; }
expect() {
	if [ "$2" != "$3" ]; then
		echo "$1 is \"$2\", and was \"$3\" before" >&2
		exit 1
	fi
	echo "$1: $2"
}

step "Three freshly flashed hosts and an empty repository: pilotlight up"
read -r one two three <<<"$LAB_HOSTS"
pilotlight up --server "$one" --agent "$two" --agent "$three" --yes
kubectl get nodes

step "An app with a password and a volume"
password="correct horse $RANDOM"
pilotlight secrets set notes/login password <<<"$password"
clone=$LAB_DIR/demo
git clone --quiet "$LAB_GIT_DIR" "$clone"
cat >"$clone/clusters/home/notes.yaml" <<'APP'
apiVersion: v1
kind: Namespace
metadata: {name: notes}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: notes}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: notes, namespace: notes}
spec:
  selector: {matchLabels: {app: notes}}
  template:
    metadata: {labels: {app: notes}}
    spec:
      terminationGracePeriodSeconds: 1
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
      containers:
        - name: notes
          image: docker.io/library/busybox:1.37
          command: [sleep, "9999999"]
          envFrom: [{secretRef: {name: login}}]
          volumeMounts: [{name: data, mountPath: /data}]
APP
git -C "$clone" add .
git -C "$clone" -c user.name=Demo -c user.email=demo@example.com commit --quiet -m "Add notes"
git -C "$clone" push --quiet
pilotlight up --yes
note="water the plants, $(date)"
echo "$note" >"$(volume)/note.txt"

step "A backup, away from the hosts: pilotlight add backup"
pilotlight add backup --repository "$LAB_BACKUP_URL" --repository-env-file "$LAB_BACKUP_ENV_FILE"

step "All three cards die, and are flashed again"
"$lab" flash
"$lab" trust # On a terminal, pilotlight asks you to confirm the new host keys.

step "One command, with the repository and the age key: pilotlight up"
unset PILOTLIGHT_OPERATOR_CHART
pilotlight up --yes

step "What has come back"
kubectl get nodes
expect "The number of nodes" "$(kubectl get nodes -o name | wc -l)" 3
expect "The password" "$(kubectl -n notes get secret login -o go-template='{{.data.password | base64decode}}')" "$password"
expect "The file in the volume" "$(cat "$(volume)/note.txt")" "$note"

step "pilotlight status"
pilotlight status
