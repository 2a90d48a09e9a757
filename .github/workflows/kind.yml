# What the lab cannot show: the real charts and images, a real kubelet, and ARM.
name: kind

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  smoke:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 40
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: Build pilotlight and sops
        run: |
          make install
          go install github.com/getsops/sops/v3/cmd/sops@v3.13.3
      - uses: helm/kind-action@v1
        with:
          version: v0.30.0
          kubectl_version: v1.34.0
      - name: Start a git server that the runner and the pods can both reach
        run: |
          docker run --detach --name git --network kind --env GITEA__security__INSTALL_LOCK=true gitea/gitea:1.25
          server=http://$(docker inspect --format '{{.NetworkSettings.Networks.kind.IPAddress}}' git):3000
          curl --fail --silent --show-error --retry 60 --retry-delay 1 --retry-all-errors "$server/api/healthz"

          user() { docker exec --user git git gitea admin user "$@" --username home; }
          user create --email home@example.com --random-password --must-change-password=false >/dev/null
          token=$(user generate-access-token --scopes write:repository,write:user --raw)
          echo "::add-mask::$token"
          curl --fail --silent --show-error --output /dev/null --header "Authorization: token $token" \
            --json '{"name": "fleet", "private": true, "default_branch": "main"}' "$server/api/v1/user/repos"

          {
            echo "PILOTLIGHT_URL=$server/home/fleet.git"
            echo "PILOTLIGHT_GIT_TOKEN=$token"
            echo "PILOTLIGHT_ALLOW_INSECURE_HTTP=true"
            echo "SOPS_AGE_KEY_FILE=$RUNNER_TEMP/age.key"
          } >>"$GITHUB_ENV"
      - run: scripts/smoke.sh
      - name: Show what went wrong
        if: failure()
        run: |
          pilotlight status || true
          kubectl get pods,events --all-namespaces
          kubectl --namespace flux-system logs deployment/flux-operator --tail 100
