#!/usr/bin/env bash
# Brings a cluster up, loses it, and rebuilds it. Run it with `make demo`.
set -euo pipefail
: "${LAB_DIR:?the demo wipes its cluster, so it runs only in the lab: make demo}"

step() { printf '\n== %s\n' "$*"; }

step "An empty cluster and an empty repository: pilotlight up"
NB_API_KEY=$LAB_NETBIRD_API_KEY pilotlight up

step "What is in git now"
git -C "$LAB_GIT_DIR" --no-pager ls-tree -r --name-only HEAD

step "The SD card dies"
"$(dirname "$0")/lab.sh" wipe
kubectl get namespaces

step "pilotlight up, with only the repository's address, token and CA, and the age key"
for name in "${!PILOTLIGHT_@}" NB_API_KEY; do
	case $name in
	PILOTLIGHT_URL | PILOTLIGHT_GIT_TOKEN | PILOTLIGHT_CA_FILE) ;;
	*) unset "$name" ;;
	esac
done
pilotlight up

step "The NetBird API key, which this run was never given"
restored=$(kubectl -n netbird get secret netbird-mgmt-api-key -o go-template='{{.data.NB_API_KEY | base64decode}}')
if [ "$restored" != "$LAB_NETBIRD_API_KEY" ]; then
	echo "netbird/netbird-mgmt-api-key does not hold the key from before the wipe" >&2
	exit 1
fi
echo "netbird/netbird-mgmt-api-key holds the same key as before the wipe"

step "pilotlight status"
pilotlight status
