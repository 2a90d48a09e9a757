name: CI

on:
  push:
    branches: [main]
  pull_request:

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
      - name: Keep the lab's programs and the linters
        uses: actions/cache@v4
        with:
          path: ~/.cache/pilotlight
          key: lab-${{ runner.arch }}-${{ hashFiles('internal/lab/tools/*', '.ci/run') }}
      - run: .ci/run
