name: Soak

on:
  schedule:
    - cron: "43 2 * * 6"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  soak:
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: Install micromamba, which installs Gitea and the linters
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run soak
