name: Release

on:
  push:
    tags: ["v*"]
  # By hand it builds everything, and publishes nothing.
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  vulnerabilities:
    uses: ./.github/workflows/govulncheck.yml

  release:
    needs: [test, vulnerabilities]
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: write
      id-token: write
      attestations: write
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          # go.mod names the oldest Go that works; a release gets its newest fixes.
          go-version: "1.26"
          check-latest: true
          cache: false
      - uses: anchore/sbom-action/download-syft@v0
        with:
          syft-version: v1.44.0
      - uses: goreleaser/goreleaser-action@v6
        with:
          version: v2.11.2
          args: release --clean --timeout 80m --parallelism 2 --snapshot=${{ github.event_name != 'push' }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
      # GitHub stores a private repository's attestations only on its Enterprise plan.
      - if: github.event_name == 'push' && !github.event.repository.private
        uses: actions/attest-build-provenance@v3
        with:
          subject-checksums: dist/checksums.txt
