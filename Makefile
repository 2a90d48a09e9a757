export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS = -s -w -X main.version=$(VERSION)
# The flags of .goreleaser.yaml: see docs/releasing.md#size.
RELEASE_FLAGS = -trimpath -tags=disable_grpc_modules,grpcnotrace '-gcflags=all=-l -dwarf=false' '-ldflags=-funcalign=4 $(LDFLAGS)'
# Labs at once. One takes about a core while it starts.
PARALLEL ?= 3
TEST = LAB_LIMIT=$(PARALLEL) go test -tags lab -vet=off -count 1 -p 2 -parallel $(PARALLEL)
LAB_FILES = $(shell grep -rl --include '*_test.go' '^//go:build lab' .)
# The journeys take longest, so they start first, and the other packages run beside them.
LAB_PACKAGES = ./internal/e2e/ $(filter-out ./internal/e2e/,$(sort $(dir $(LAB_FILES))))
# The race detector makes these several times slower, and each call of theirs keeps to one goroutine.
UNWATCHED = go.yaml.in/... gopkg.in/yaml... compress/... regexp/... crypto/internal/fips140/...
QUICK_FLAGS = -l -dwarf=false -d=checkptr=0

.PHONY: build install dist lab bin/lab bin/sandbox demo test quick lab-tests soak bench lint vulncheck snapshot

# No flag that changes the code, so that build, vet and test share one build cache.
build:
	go build -ldflags '$(LDFLAGS)' -o bin/pilotlight ./cmd/pilotlight

install:
	go install $(RELEASE_FLAGS) ./cmd/pilotlight

# The binary of a release, for one GOOS and GOARCH.
dist:
	go build $(RELEASE_FLAGS) -o dist/pilotlight ./cmd/pilotlight

lab:
	@scripts/lab-programs.sh
	@scripts/lab-local-path.sh
	@scripts/lab-images.sh

# The lab finds the checkout by the path of its own source.
bin/lab:
	go build -trimpath=false -ldflags '-s -w' -o $@ ./internal/lab/cmd/lab

# Without the commit in it, it is not replaced under a lab that runs.
bin/sandbox:
	go build -buildvcs=false -ldflags '-s -w' -o $@ ./internal/lab/cmd/sandbox

demo:
	scripts/lab.sh exec -- scripts/demo.sh

test: quick lab-tests

# Only those that the quick tier leaves out.
lab-tests: lab
	@$(TEST) -timeout 60m -run "^($$(grep -ho '^func Test[[:alnum:]_]*' $(LAB_FILES) | cut -c6- | paste -sd '|'))$$" $(LAB_PACKAGES)

# The race detector needs a build of its own, which these flags keep short. Go's
# plugin package would bring in the system's linker, and all unused code.
quick:
	CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test -race -vet=off -timeout 30m -tags kustomize_disable_go_plugin_support \
		'-gcflags=all=$(QUICK_FLAGS)' $(UNWATCHED:%='-gcflags=%=$(QUICK_FLAGS) -race=false') ./...

soak: lab
	SOAK=1 $(TEST) -timeout 12h ./...

# One package at a time, so that no benchmark is timed beside another.
bench: lab bin/kustomize
	PATH="$(CURDIR)/bin:$$PATH" go test -tags lab -p 1 -timeout 3h -run '^$$' -bench . -benchtime 1x \
		$$(grep -rl --include '*_test.go' '^func Benchmark' . | xargs dirname | sort -u)

# What `check` is measured against.
bin/kustomize:
	GOBIN="$(CURDIR)/bin" go install sigs.k8s.io/kustomize/kustomize/v5@v5.8.1

# golangci-lint caches findings with their paths, so two checkouts cannot share a cache.
lint:
	@files=$$(gofmt -l .) && [ -z "$$files" ] || { echo "gofmt: not formatted: $$files"; exit 1; }
	go vet -tags lab ./...
	GOLANGCI_LINT_CACHE="$(CURDIR)/bin/lint-cache" golangci-lint run
	shellcheck --external-sources --source-path=SCRIPTDIR:internal/lab/tools .ci/run scripts/*.sh internal/backup/scripts/*.sh \
		internal/lab/tools/*.sh internal/lab/podrunner/images/*.sh internal/lab/hosts/*/*.sh
	actionlint .github/workflows/*.yml docs/examples/*.yml

vulncheck:
	go run golang.org/x/vuln/cmd/govulncheck@v1.11.0 ./cmd/pilotlight

# Every file of a release, in ./dist. It publishes nothing.
snapshot:
	goreleaser release --snapshot --clean --timeout 3h
