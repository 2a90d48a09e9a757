description: A subnet router for Tailscale or Headscale
help: |-
  Commits a subnet router that runs without privileges, and its key, encrypted.

  A rebuild logs in with that key again. Tailscale's auth keys last 90 days at most,
  so give an OAuth client secret, with --tags. With --user and an API key of Headscale,
  pilotlight creates a key that lasts a year; run the command again to replace it
  once it has less than 30 days left.
example: |2-
    # Tailscale
    pilotlight add tailscale --subnet 10.43.0.0/16 --tags tag:k8s --auth-key-file oauth-secret.txt

    # Headscale
    pilotlight add tailscale --subnet 10.43.0.0/16,192.168.1.0/24 \
      --login-server https://headscale.example.com --user home --headscale-api-key-file api-key.txt
parts:
  - {name: tailscale, folder: app, noWait: true}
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
  - name: tags
    usage: the router's `tags`, such as tag:k8s; an OAuth client secret needs them
    type: tags
    prefix: --advertise-tags=
    at: [Deployment, tailscale, spec, template, spec, containers, name=tailscale, env, name=TS_EXTRA_ARGS, value]
  - name: auth-key
    usage: a `file` with an OAuth client secret or a reusable pre-auth key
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
