#!/usr/bin/env bash
# Prints the path of the lab's Gitea, after installing it from conda-forge if it is missing.
set -euo pipefail

version=1.25
cache=${XDG_CACHE_HOME:-$HOME/.cache}/pilotlight/lab
gitea=$cache/gitea-$version-$(uname -m)

mkdir -p "$cache"
exec 9>"$gitea.lock"
flock 9
if [ ! -x "$gitea" ]; then
	if ! command -v micromamba >/dev/null; then
		echo "The tests need Gitea $version, and micromamba is not on PATH to install it." >&2
		echo "Install micromamba, or put a gitea program of that version at $gitea." >&2
		exit 1
	fi
	rm -rf "$gitea.partial"
	# Gitea is one file, and uses the machine's git.
	micromamba create -qy -p "$gitea.partial" --no-deps --override-channels -c conda-forge "gitea=$version" >&2
	mv "$gitea.partial/bin/gitea" "$gitea"
	rm -rf "$gitea.partial"
fi
echo "$gitea"
