name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: Install micromamba, which installs Gitea and the linters
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Keep the lab's programs and the linters
        uses: actions/cache@v4
        with:
          path: ~/.cache/pilotlight
          key: lab-${{ runner.arch }}-${{ hashFiles('internal/lab/tools/*', 'scripts/lab-*.sh', '.ci/run') }}
      - run: .ci/run
