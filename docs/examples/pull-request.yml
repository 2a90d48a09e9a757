# Rebuilds the cluster from each pull request. It needs no secret.
name: rehearse pull request

on: pull_request

permissions:
  contents: read

concurrency:
  group: rehearse-${{ github.ref }}
  cancel-in-progress: true

jobs:
  rehearse:
    # Flux cannot fetch a commit that is only in a fork.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          persist-credentials: false
      # Your copy of pilotlight, and a commit of it.
      - uses: OWNER/pilotlight@COMMIT
