# What the lab cannot show: real k3s with its installer, systemd and kubelet, on ARM.
name: k3s

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  rebuild:
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 50
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: make install
      - name: Let the runner play the Pi, with a user whose sudo asks for a password
        run: |
          # Pods reach the runner at this address too.
          address=$(hostname -I | cut -d ' ' -f 1)
          sudo apt-get update -q
          sudo apt-get install -qy openssh-server
          sudo systemctl start ssh

          cd "$RUNNER_TEMP"
          ssh-keygen -q -t ed25519 -N '' -f ssh-key
          (umask 077 && openssl rand -hex 16 >sudo-password)
          sudo useradd --create-home --shell /bin/bash --groups sudo pi
          sed 's/^/pi:/' sudo-password | sudo chpasswd
          sudo install -D -m 644 ssh-key.pub /home/pi/.ssh/authorized_keys
          sudo chmod 755 /home/pi /home/pi/.ssh
          echo "$address $(cut -d ' ' -f 1,2 /etc/ssh/ssh_host_ed25519_key.pub)" >known-hosts

          {
            echo "ADDRESS=$address"
            echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig"
            echo "PILOTLIGHT_SSH_KEY_FILE=$RUNNER_TEMP/ssh-key"
            echo "PILOTLIGHT_SSH_KNOWN_HOSTS_FILE=$RUNNER_TEMP/known-hosts"
            echo "PILOTLIGHT_SUDO_PASSWORD_FILE=$RUNNER_TEMP/sudo-password"
            echo "SOPS_AGE_KEY_FILE=$RUNNER_TEMP/age.key"
          } >>"$GITHUB_ENV"
      - name: Start a git server and a store for backups, which both outlast k3s
        run: |
          docker run --detach --name store --network host --env DISABLE_AUTHENTICATION=1 restic/rest-server:0.14.0
          docker run --detach --name git --network host --env GITEA__security__INSTALL_LOCK=true gitea/gitea:1.25-rootless
          server=http://$ADDRESS:3000
          curl --fail --silent --show-error --retry 60 --retry-delay 1 --retry-all-errors "$server/api/healthz"

          user() { docker exec git gitea admin user "$@" --username home; }
          user create --email home@example.com --random-password --must-change-password=false >/dev/null
          token=$(user generate-access-token --scopes write:repository,write:user --raw)
          echo "::add-mask::$token"
          curl --fail --silent --show-error --output /dev/null --header "Authorization: token $token" \
            --json '{"name": "fleet", "private": true, "default_branch": "main"}' "$server/api/v1/user/repos"

          {
            echo "PILOTLIGHT_URL=$server/home/fleet.git"
            echo "PILOTLIGHT_GIT_TOKEN=$token"
            echo "PILOTLIGHT_ALLOW_INSECURE_HTTP=true"
          } >>"$GITHUB_ENV"
      - name: Install, back up, uninstall and rebuild
        # The uninstaller keeps the node's password, which a re-flash would not.
        run: |
          scripts/smoke-rebuild.sh "pi@$ADDRESS" 'sudo k3s-uninstall.sh; sudo rm -rf /etc/rancher' \
            --repository "rest:http://$ADDRESS:8000/home"
      - name: Show what went wrong
        if: failure()
        run: |
          sudo journalctl --unit k3s --lines 100 --no-pager
          pilotlight status || true
          kubectl get nodes,pods,persistentvolumeclaims,events --all-namespaces
