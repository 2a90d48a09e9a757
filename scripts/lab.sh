#!/usr/bin/env bash
# A real cluster without containers; see docs/lab.md.
#
#   scripts/lab.sh exec -- CMD...   run CMD in a fresh lab
#   scripts/lab.sh wipe             inside exec: replace the cluster with an empty one
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
if [ "${1-}" != wipe ] || [ ! -x "$root/bin/lab" ]; then
	flock "$root/Makefile" make -s --no-print-directory -C "$root" bin/lab >&2
fi
exec "$root/bin/lab" "$@"
