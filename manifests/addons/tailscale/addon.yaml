description: A subnet router for Tailscale or Headscale
help: |-
  Commits a subnet router that runs without privileges, and its pre-auth key, encrypted.

  A rebuild logs in with that key again, so give a reusable one. With --user and an
  API key of Headscale, pilotlight creates one that lasts a year; run the command
  again to replace it once it has less than 30 days left.
example: |2-
    # Tailscale
    pilotlight add tailscale --subnet 10.43.0.0/16 --auth-key-file key.txt

    # Headscale
    pilotlight add tailscale --subnet 10.43.0.0/16,192.168.1.0/24 \
      --login-server https://headscale.example.com --user home --headscale-api-key-file api-key.txt
parts:
  - {name: tailscale, folder: app}
options:
  - name: hostname
    usage: the router's `name` in the tailnet (default the path's last element)
    type: label
    at: [Deployment, tailscale, spec, template, spec, containers, name=tailscale, env, name=TS_HOSTNAME, value]
  - name: subnet
    usage: the `CIDRs` to route; 10.43.0.0/16 holds the Services of k3s
    type: cidrs
    required: true
    at: [Deployment, tailscale, spec, template, spec, containers, name=tailscale, env, name=TS_ROUTES, value]
  - name: login-server
    usage: the `URL` of a Headscale server (default Tailscale's own)
    type: url
    prefix: --login-server=
    at: [Deployment, tailscale, spec, template, spec, containers, name=tailscale, env, name=TS_EXTRA_ARGS, value]
  - name: auth-key
    usage: a `file` with a reusable pre-auth key
    type: secret
    variable: TS_AUTHKEY
    at: [Secret, tailscale-auth, TS_AUTHKEY]
  - name: user
    usage: the Headscale `user` to create a pre-auth key for
    type: text
    needs: [login-server]
    at: [Secret, tailscale-auth, user]
  - name: headscale-api-key
    usage: a `file` with an API key of Headscale, which is not stored
    type: secret
    variable: PILOTLIGHT_HEADSCALE_API_KEY
    needs: [login-server, user]
  - name: expires
    at: [Secret, tailscale-auth, expires]
  - name: tailscale-image
    usage: the router's `image`
    type: image
    default: ghcr.io/tailscale/tailscale:v1.98.10
    at: [Deployment, tailscale, spec, template, spec, containers, name=tailscale, image]
