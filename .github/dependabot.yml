version: 2
updates:
  - package-ecosystem: github-actions
    directory: /
    schedule:
      interval: monthly
    groups:
      actions:
        patterns: ["*"]

  # Not internal/lab/tools, whose versions are those that pilotlight installs.
  - package-ecosystem: gomod
    directory: /
    schedule:
      interval: weekly
    cooldown:
      default-days: 7
    groups:
      kubernetes:
        patterns: [k8s.io/*, sigs.k8s.io/*, helm.sh/*]
      others:
        patterns: ["*"]
        exclude-patterns: [k8s.io/*, sigs.k8s.io/*, helm.sh/*]
    # These move by hand, with the default Flux: see docs/architecture.md.
    ignore:
      - dependency-name: github.com/fluxcd/*
      - dependency-name: sigs.k8s.io/kustomize/*
      - dependency-name: github.com/google/go-github/*
      - dependency-name: gitlab.com/gitlab-org/api/client-go
      - dependency-name: k8s.io/*
        update-types: [version-update:semver-major, version-update:semver-minor]
      - dependency-name: sigs.k8s.io/controller-runtime
        update-types: [version-update:semver-major, version-update:semver-minor]
      - dependency-name: helm.sh/helm/*
        update-types: [version-update:semver-major, version-update:semver-minor]
