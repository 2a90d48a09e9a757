#!/usr/bin/env bash
# Builds the lab's programs into the folder $1. scripts/lab-programs.sh caches
# the result under a hash of this file, gcflags.sh, go.mod and go.sum.
set -euo pipefail

out=$1
export GOTOOLCHAIN=go1.27.3 CGO_ENABLED=0 GOWORK=off
operator=github.com/controlplaneio-fluxcd/flux-operator
version=k8s.io/component-base/version
. "$(dirname "$0")/gcflags.sh"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp "$(dirname "$0")"/go.{mod,sum} "$scratch"
cd "$scratch"

# The operator's module holds its CRDs and every Flux release that it can install.
go mod download "$operator"
mkdir -p "$out/bin"
cp -R "$(go list -m -f '{{.Dir}}' "$operator")/config" "$out/operator"
chmod -R u+w "$out/operator"

# The operator embeds a web page that its module lacks; a vendor folder is where one can be added.
go mod vendor -e
mkdir -p "vendor/$operator/web/dist"
echo placeholder >"vendor/$operator/web/dist/index.html"

go build -trimpath "${gcflags[@]}" -o "$out/bin/" \
	-ldflags "-s -w -X $version.gitVersion=v1.36.3 -X $version.gitMajor=1 -X $version.gitMinor=36" tool
mv "$out/bin/server" "$out/bin/etcd"
mv "$out/bin/cli" "$out/bin/flux-operator"

# The artifact that `flux-operator install` and distribution.artifact pull.
mkdir flux-operator
"$out/bin/kubectl" kustomize "$out/operator/default" >flux-operator/install.yaml
tar -czf "$out/manifests.tar.gz" flux-operator -C "$out/operator/data" flux flux-images
