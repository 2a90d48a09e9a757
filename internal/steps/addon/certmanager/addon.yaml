description: Certificates from a CA of your own, or from Let's Encrypt by DNS-01
help: |-
  Commits cert-manager and the ClusterIssuer self-signed-ca. That CA is kept in git,
  encrypted, so devices still trust it after a rebuild. With --acme-email it also
  commits the ClusterIssuer acme, which can sign wildcard certificates.

  If the repository already runs cert-manager, only the issuers are added.
example: |2-
    pilotlight add cert-manager
    pilotlight add cert-manager --acme-email admin@example.com --dns-token-file cloudflare.txt
parts:
  - {name: cert-manager, folder: app}
  - {name: certificate-issuers, folder: issuers}
options:
  - name: acme-email
    usage: the `address` of an ACME account, to add the issuer acme
    type: email
    needs: [dns-token]
    at: [ClusterIssuer, acme, spec, acme, email]
  - name: acme-server
    usage: the `URL` of the ACME directory
    type: url
    default: https://acme-v02.api.letsencrypt.org/directory
    needs: [acme-email]
    at: [ClusterIssuer, acme, spec, acme, server]
  - name: dns-provider
    usage: "`who` hosts the DNS zone: cloudflare, digitalocean"
    type: choice
    choices: [cloudflare, digitalocean]
    default: cloudflare
    needs: [acme-email]
    at: [ClusterIssuer, acme, metadata, annotations, pilotlight.sh/dns-provider]
  - name: dns-token
    usage: a `file` with an API token that may edit the DNS zone
    type: secret
    variable: PILOTLIGHT_DNS_TOKEN
    needs: [acme-email]
    at: [Secret, acme-dns-token, token]
  - name: cert-manager-chart
    usage: the cert-manager chart's `address`
    type: chart
    default: oci://quay.io/jetstack/charts/cert-manager
    at: [OCIRepository, cert-manager, spec, url]
  - name: cert-manager-version
    usage: the cert-manager chart's `version`
    type: version
    default: v1.21.1
    at: [OCIRepository, cert-manager, spec, ref, tag]
