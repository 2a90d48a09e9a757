#!/usr/bin/env bash
# Prints the folder that holds the lab's programs, after building them if it is missing.
set -euo pipefail

tools=$(cd "$(dirname "$0")/../internal/lab/tools" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/pilotlight/lab
key=$(cat "$tools"/{go.mod,go.sum,build.sh,gcflags.sh} | sha256sum | cut -c1-16)
programs=$cache/$(uname -m)-$key

if [ ! -d "$programs" ]; then
	mkdir -p "$cache"
	exec 9>"$programs.lock"
	flock 9
	# Whoever held the lock may have built them.
	if [ ! -d "$programs" ]; then
		echo "Building the lab's programs into $programs. This is done once, and is slow." >&2
		echo "Go will report that it cannot resolve the embeds in dist/*. That is expected: the build adds them." >&2
		rm -rf "$programs.partial"
		"$tools/build.sh" "$programs.partial" >&2
		mv "$programs.partial" "$programs"
	fi
fi
echo "$programs"
