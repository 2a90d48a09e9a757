# Proves each week that the default branch and the backed-up age key still rebuild the cluster.
name: recovery drill

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  rehearse:
    # The Pi's architecture, so that an image that lacks it fails here too.
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 40
    # Keep AGE_KEY in this environment, and allow it only the default branch.
    environment: recovery
    steps:
      - name: Insist on the age key
        env:
          HAS_KEY: ${{ secrets.AGE_KEY != '' }}
        run: test "$HAS_KEY" = true
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # Your copy of pilotlight, and a commit of it.
      - uses: OWNER/pilotlight@COMMIT
        with:
          age-key: ${{ secrets.AGE_KEY }}
