#!/usr/bin/env bash
# Prints the path of the lab's local-path-provisioner, after building it if it is missing.
# It takes the libraries, toolchain and flags of internal/lab/tools/build.sh, so
# that nearly all of it is in Go's build cache once the lab's programs are built.
set -euo pipefail

module=github.com/rancher/local-path-provisioner
version=v0.0.37
sum=h1:xRGhYXH31HtfbYWA9Qe8zAqCmHuw4dDRZNrDlWe0OQg=
# What the lab's other programs do not need. The module's own go.sum has their checksums.
libraries=(github.com/urfave/cli/v3@v3.10.1 github.com/miekg/dns@v1.1.62 sigs.k8s.io/sig-storage-lib-external-provisioner/v11@v11.0.1)

tools=$(cd "$(dirname "$0")/../internal/lab/tools" && pwd)
. "$tools/gcflags.sh"
cache=${XDG_CACHE_HOME:-$HOME/.cache}/pilotlight/lab
provisioner=$cache/local-path-$(uname -m)-$(sha256sum <"$0" | cut -c1-16)

mkdir -p "$cache"
exec 9>"$provisioner.lock"
flock 9
if [ ! -x "$provisioner" ]; then
	echo "Building local-path-provisioner. This is done once." >&2
	export GOTOOLCHAIN=go1.27.3 CGO_ENABLED=0 GOWORK=off
	scratch=$(mktemp -d)
	trap 'rm -rf "$scratch"' EXIT
	cd "$scratch"
	if ! go mod download -json "$module@$version" | grep -F "\"Sum\": \"$sum\"" >/dev/null; then
		echo "Cannot download $module@$version with the checksum $sum." >&2
		exit 1
	fi
	source=$(go env GOMODCACHE)/$module@$version
	cp --no-preserve=mode "$source"/*.go "$tools/go.mod" .
	cat "$tools/go.sum" "$source/go.sum" >go.sum
	go mod edit -module "$module" "${libraries[@]/#/-require=}"

	# Its health server would listen on every address of the machine.
	sed -i 's|startHealthServer(ctx, healthPort, .*|_ = healthPort|' main.go
	go build -mod=mod -trimpath "${gcflags[@]}" -ldflags '-s -w' -o "$provisioner.partial" . >&2
	mv "$provisioner.partial" "$provisioner"
fi
echo "$provisioner"
