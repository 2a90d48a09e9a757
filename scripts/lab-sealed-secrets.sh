#!/usr/bin/env bash
# Prints the path of the lab's Sealed Secrets controller, after building it if it is missing.
# It takes the libraries, toolchain and flags of internal/lab/tools/build.sh, so
# that nearly all of it is in Go's build cache once the lab's programs are built.
set -euo pipefail

module=github.com/bitnami/sealed-secrets
version=v0.40.0
sum=h1:FBK3OLCdEtZ5nlh41BKFQcUPu9kkkO0QYaGjHrpF7Tg=
# What the lab's other programs do not need. The module's own go.sum has their checksums.
libraries=(github.com/hashicorp/golang-lru@v1.0.2 github.com/mkmik/multierror@v0.4.0 github.com/throttled/throttled@v2.2.5+incompatible k8s.io/klog@v1.0.0)

tools=$(cd "$(dirname "$0")/../internal/lab/tools" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/pilotlight/lab
controller=$cache/sealed-secrets-$(uname -m)-$(sha256sum <"$0" | cut -c1-16)

mkdir -p "$cache"
exec 9>"$controller.lock"
flock 9
if [ ! -x "$controller" ]; then
	echo "Building the Sealed Secrets controller. This is done once." >&2
	export GOTOOLCHAIN=go1.27.3 CGO_ENABLED=0 GOWORK=off
	scratch=$(mktemp -d)
	trap 'rm -rf "$scratch"' EXIT
	cd "$scratch"
	if ! go mod download -json "$module@$version" | grep -F "\"Sum\": \"$sum\"" >/dev/null; then
		echo "Cannot download $module@$version with the checksum $sum." >&2
		exit 1
	fi
	source=$(go env GOMODCACHE)/$module@$version
	cp -R --no-preserve=mode "$source"/{cmd,pkg} "$tools/go.mod" .
	cat "$tools/go.sum" "$source/go.sum" >go.sum
	go mod edit -module "$module" "${libraries[@]/#/-require=}"

	# A pod of the lab has a kubeconfig in place of the files under /var/run/secrets.
	sed -i 's|rest.InClusterConfig()|clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))|; s|"k8s.io/client-go/rest"|"k8s.io/client-go/tools/clientcmd"|' pkg/controller/main.go
	go build -mod=mod -trimpath -gcflags=all=-dwarf=false -ldflags '-s -w' -o "$controller.partial" ./cmd/controller >&2
	mv "$controller.partial" "$controller"
fi
echo "$controller"
