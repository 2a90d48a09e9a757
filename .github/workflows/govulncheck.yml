name: govulncheck

on:
  push:
    branches: [main]
  pull_request:
  # Code that has not changed can still get an advisory.
  schedule:
    - cron: "17 5 * * 1"
  workflow_call:

permissions:
  contents: read

jobs:
  govulncheck:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          # The Go that builds a release, since the standard library is checked too.
          go-version: "1.26"
          check-latest: true
      - run: make vulncheck
