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
        - pattern: ^plan\.AllowWrites$
          msg: only the pipeline gives the leave to write

    depguard:
      rules:
        # The layers of docs/architecture.md, from the top: each is denied all those above it.
        layer-bootstrap:
          files: ["${base-path}/bootstrap/**", "!$test"]
          deny:
            - &ui {pkg: github.com/pilotlight-sh/pilotlight/internal/ui, desc: imports point down}
        layer-steps:
          files: ["${base-path}/internal/steps/**", "!$test"]
          deny:
            - &bootstrap {pkg: github.com/pilotlight-sh/pilotlight/bootstrap, desc: imports point down}
            - *ui
        layer-pipeline:
          files: ["${base-path}/internal/pipeline/**", "!$test"]
          deny:
            - &steps {pkg: github.com/pilotlight-sh/pilotlight/internal/steps, desc: imports point down}
            - *ui
            - *bootstrap
        layer-readers:
          files: ["${base-path}/internal/doctor/**", "${base-path}/internal/inspect/**", "${base-path}/internal/live/**", "${base-path}/internal/locate/**", "!$test"]
          deny:
            - &pipeline {pkg: github.com/pilotlight-sh/pilotlight/internal/pipeline, desc: imports point down}
            - *ui
            - *bootstrap
            - *steps
        layer-verdicts:
          files: ["${base-path}/internal/check/**", "${base-path}/internal/commitguard/**", "${base-path}/internal/ready/**", "!$test"]
          deny:
            - &doctor {pkg: github.com/pilotlight-sh/pilotlight/internal/doctor, desc: imports point down}
            - &inspect {pkg: github.com/pilotlight-sh/pilotlight/internal/inspect, desc: imports point down}
            - &live {pkg: github.com/pilotlight-sh/pilotlight/internal/live, desc: imports point down}
            - &locate {pkg: github.com/pilotlight-sh/pilotlight/internal/locate, desc: imports point down}
            - *ui
            - *bootstrap
            - *steps
            - *pipeline
        layer-repo:
          files: ["${base-path}/internal/repo/**", "!$test"]
          deny:
            - &check {pkg: github.com/pilotlight-sh/pilotlight/internal/check, desc: imports point down}
            - &commitguard {pkg: github.com/pilotlight-sh/pilotlight/internal/commitguard, desc: imports point down}
            - &ready {pkg: github.com/pilotlight-sh/pilotlight/internal/ready, desc: imports point down}
            - *ui
            - *bootstrap
            - *steps
            - *pipeline
            - *doctor
            - *inspect
            - *live
            - *locate
        layer-clients:
          files: ["${base-path}/internal/client/**", "!$test"]
          deny:
            - &repo {pkg: github.com/pilotlight-sh/pilotlight/internal/repo/, desc: imports point down}
            - *ui
            - *bootstrap
            - *steps
            - *pipeline
            - *doctor
            - *inspect
            - *live
            - *locate
            - *check
            - *commitguard
            - *ready
        layer-flux:
          files: ["${base-path}/internal/flux/**", "${base-path}/manifests/**", "${base-path}/secrets/**", "!$test"]
          deny:
            - &client {pkg: github.com/pilotlight-sh/pilotlight/internal/client, desc: imports point down}
            - *ui
            - *bootstrap
            - *steps
            - *pipeline
            - *doctor
            - *inspect
            - *live
            - *locate
            - *check
            - *commitguard
            - *ready
            - *repo
          # The editor of .sops.yaml imports only report.
          list-mode: lax
          allow: [github.com/pilotlight-sh/pilotlight/internal/repo/yamledit]
        layer-base:
          files: ["${base-path}/internal/plan/**", "${base-path}/internal/report/**", "${base-path}/internal/base/**", "!$test"]
          deny:
            - &flux {pkg: github.com/pilotlight-sh/pilotlight/internal/flux, desc: imports point down}
            - &manifests {pkg: github.com/pilotlight-sh/pilotlight/manifests, desc: imports point down}
            - &secrets {pkg: github.com/pilotlight-sh/pilotlight/secrets, desc: imports point down}
            - *ui
            - *bootstrap
            - *steps
            - *pipeline
            - *doctor
            - *inspect
            - *live
            - *locate
            - *check
            - *commitguard
            - *ready
            - *repo
            - *client
        report-is-a-leaf:
          files: ["**/internal/report/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd]
        no-cluster-no-network:
          files: ["${base-path}/manifests/*.go", "${base-path}/secrets/*.go", "!$test"]
          deny:
            - {pkg: net$, desc: manifests and secrets know no network}
            - {pkg: net/http, desc: manifests and secrets know no network}
            - {pkg: k8s.io/client-go, desc: manifests and secrets know no cluster}
            - {pkg: sigs.k8s.io/controller-runtime, desc: manifests and secrets know no cluster}
        doctor-only-reads:
          files: ["**/internal/doctor/*.go", "!$test"]
          deny:
            - {pkg: os/exec, desc: "doctor reads files, so that it can judge a mounted card"}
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
          files: [$all, "!$test", "!**/internal/lab/**", "!**/internal/e2e/**", "!**/pipelinetest/**"]
          deny:
            - {pkg: github.com/pilotlight-sh/pilotlight/internal/lab, desc: the product knows nothing of the lab}
            - {pkg: github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest, desc: it would link the lab into the product}
        no-agpl:
          files: [$all]
          deny:
            - {pkg: github.com/controlplaneio-fluxcd, desc: "the Flux Operator is AGPL: use unstructured objects"}

  exclusions:
    rules:
      # main hands the standard streams to internal/ui.
      - linters: [forbidigo]
        path: ^(internal/(ui|lab)/|cmd/pilotlight/main\.go$)
      - linters: [forbidigo]
        path: (_test|^internal/pipeline/run)\.go$
        text: AllowWrites
      # The rule is about the product's output. A benchmark prints its table.
      - linters: [forbidigo]
        path: _test\.go$
        text: os\.Std(out|err)
      # Its responses are strings in memory.
      - linters: [bodyclose]
        path: ^internal/client/kube/retry_test\.go$
