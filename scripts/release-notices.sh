#!/usr/bin/env bash
# Gathers the licences and notices of all that is linked into pilotlight, which a release must ship.
set -euo pipefail
shopt -s nullglob nocaseglob
exec >"${1:?usage: release-notices.sh FILE}"
cd "$(dirname "$0")/.."

modules=$(for system in linux darwin windows; do
	GOOS=$system go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/pilotlight || exit
done | sort -u)

echo "pilotlight links these modules, unchanged. The source of each is at https://pkg.go.dev/MODULE@VERSION."
while read -r module dir; do
	licences=("$dir"/{licen[cs]e,copying}*)
	if ((${#licences[@]} == 0)); then
		echo "$module has no licence file in $dir" >&2
		exit 1
	fi
	printf '\n======== %s\n\n' "$module"
	find "${licences[@]}" "$dir"/notice* -type f ! -name '*.go' -exec cat {} +
done <<<"std@$(go env GOVERSION) $(go env GOROOT)"$'\n'"$modules"
