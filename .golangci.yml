version: "2"

run:
  build-tags: [lab]
  tests: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, forbidigo, misspell, nolintlint, revive, unconvert, unparam]

  settings:
    nolintlint:
      require-explanation: true
      require-specific: true

    forbidigo:
      forbid:
        - pattern: ^(fmt\.Print(f|ln)?|print(ln)?|log\.(Print|Fatal|Panic)(f|ln)?|os\.Std(out|err))$
          msg: only internal/ui prints

    depguard:
      rules:
        report-is-a-leaf:
          files: ["**/internal/report/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd]
        no-cluster-no-network:
          files: ["${base-path}/manifests/*.go", "${base-path}/secrets/*.go", "!$test"]
          deny:
            - {pkg: net$, desc: manifests and secrets know no network}
            - {pkg: net/http, desc: manifests and secrets know no network}
            - {pkg: github.com/pilotlight-sh/pilotlight/internal/client/git, desc: manifests and secrets know no network}
            - {pkg: github.com/pilotlight-sh/pilotlight/internal/client/githost, desc: manifests and secrets know no network}
            - {pkg: github.com/pilotlight-sh/pilotlight/internal/client/netbird, desc: manifests and secrets know no network}
            - {pkg: k8s.io/client-go, desc: manifests and secrets know no cluster}
            - {pkg: sigs.k8s.io/controller-runtime, desc: manifests and secrets know no cluster}
            - {pkg: github.com/pilotlight-sh/pilotlight/internal/client/helm, desc: manifests and secrets know no cluster}
            - {pkg: github.com/pilotlight-sh/pilotlight/internal/client/kube, desc: manifests and secrets know no cluster}
            - {pkg: github.com/pilotlight-sh/pilotlight/internal/ready, desc: manifests and secrets know no cluster}
        doctor-only-reads:
          files: ["**/internal/doctor/*.go", "!$test"]
          deny:
            - {pkg: os/exec, desc: "doctor reads files, so that it can judge a mounted card"}
            - {pkg: github.com/pilotlight-sh/pilotlight/bootstrap, desc: bootstrap calls doctor}
            - {pkg: github.com/pilotlight-sh/pilotlight/internal/plan, desc: doctor changes nothing}
            - {pkg: github.com/pilotlight-sh/pilotlight/internal/client/helm, desc: doctor changes nothing}
        helm:
          files: [$all, "!**/internal/client/helm/**", "!**/internal/lab/**"]
          deny:
            - {pkg: helm.sh/helm, desc: only internal/client/helm imports Helm}
        git-transport:
          # workcopy opens a repository on disk, and no more.
          files: [$all, "!$test", "!**/internal/client/git/**", "!**/internal/repo/workcopy/**"]
          deny:
            - {pkg: github.com/go-git/go-git/v5$, desc: only internal/client/git talks to a git host}
            - {pkg: github.com/go-git/go-git/v5/plumbing/transport, desc: only internal/client/git talks to a git host}
        lab-is-for-tests:
          files: [$all, "!$test", "!**/internal/lab/**", "!**/internal/e2e/**"]
          deny:
            - {pkg: github.com/pilotlight-sh/pilotlight/internal/lab, desc: the product knows nothing of the lab}
        no-agpl:
          files: [$all]
          deny:
            - {pkg: github.com/controlplaneio-fluxcd, desc: "the Flux Operator is AGPL: use unstructured objects"}

  exclusions:
    rules:
      # main hands the standard streams to internal/ui.
      - linters: [forbidigo]
        path: ^(internal/(ui|lab)/|cmd/pilotlight/main\.go$)
      # The rule is about the product's output. A benchmark prints its table.
      - linters: [forbidigo]
        path: _test\.go$
        text: os\.Std(out|err)
      # Its responses are strings in memory.
      - linters: [bodyclose]
        path: ^internal/client/kube/retry_test\.go$
