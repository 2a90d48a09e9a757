#!/usr/bin/env bash
# Prints the path of the lab's restic, after installing it if it is missing: from conda-forge, or else from source.
set -euo pipefail

version=0.18.1
cache=${XDG_CACHE_HOME:-$HOME/.cache}/pilotlight/lab
restic=$cache/restic-$version-$(uname -m)

mkdir -p "$cache"
exec 9>"$restic.lock"
flock 9
if [ ! -x "$restic" ]; then
	rm -rf "$restic.partial"
	if command -v micromamba >/dev/null; then
		micromamba create -qy -p "$restic.partial" --no-deps --override-channels -c conda-forge "restic=$version" >&2
	else
		GOBIN=$restic.partial/bin CGO_ENABLED=0 go install "github.com/restic/restic/cmd/restic@v$version" >&2
	fi
	mv "$restic.partial/bin/restic" "$restic"
	rm -rf "$restic.partial"
fi
echo "$restic"
