#!/usr/bin/env bash
# A real cluster without containers; see docs/lab.md.
#
#   scripts/lab.sh exec -- CMD...   run CMD in a fresh lab
#   scripts/lab.sh wipe             inside exec: replace the cluster with an empty one
#   scripts/lab.sh flash [N...]     inside exec: make all hosts blank, or only these
#   scripts/lab.sh trust            inside exec: write the hosts' keys to the known-hosts file
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
if [ "${1-}" = exec ] || [ ! -x "$root/bin/lab" ]; then
	flock "$root/Makefile" make -s --no-print-directory -C "$root" bin/lab >&2
fi
exec "$root/bin/lab" "$@"
