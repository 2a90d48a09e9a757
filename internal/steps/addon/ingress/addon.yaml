description: A second Traefik, with the IngressClass private, for the private network alone
dependsOn: [cert-manager]
help: |-
  Commits a second Traefik with a wildcard certificate for the private domain. It opens
  no port on any node: reach its Service through NetBird or a subnet router. On k3s,
  the bundled Traefik is told to leave the class private alone.

  Publish on it with `pilotlight expose`, or with an Ingress of the class private.
example: |2-
    pilotlight add private-ingress --domain home.example.com

    # With a fixed address in the Service range: 10.43.0.0/16 on k3s, 10.96.0.0/16 on kind
    pilotlight add private-ingress --domain home.example.com --cluster-ip 10.43.0.80

    pilotlight add private-ingress --update --replicas 2 --max-body-size 1G
parts:
  - {name: private-ingress, folder: app}
  - {name: private-ingress-config, folder: config}
options:
  - name: domain
    usage: the private `domain`, such as home.example.com
    type: domain
    required: true
    prefix: "*."
    at: [Certificate, private-wildcard, spec, dnsNames, "0"]
  - name: issuer
    usage: the `ClusterIssuer` of the wildcard certificate (default acme, else the only one)
    type: domain
    at: [Certificate, private-wildcard, spec, issuerRef, name]
  - name: replicas
    usage: the `number` of pods (default 3, or the number of nodes if that is lower)
    type: count
    at: [HelmRelease, private-ingress, spec, values, deployment, replicas]
  - name: cluster-ip
    usage: a fixed `address` for its Service, so that DNS records outlast a rebuild
    type: ip
    at: [HelmRelease, private-ingress, spec, values, service, spec, clusterIP]
  - name: address-pool
    usage: the MetalLB `pool` to take an address from (default none)
    type: domain
    at: [HelmRelease, private-ingress, spec, values, service, annotations, metallb.io/address-pool]
  - name: force-https
    usage: redirect HTTP to HTTPS
    type: switch
    default: "true"
    at: [HelmRelease, private-ingress, spec, values, ports, web, http, redirections, entryPoint]
  - name: max-body-size
    usage: the largest `size` of a request's body, or 0 for any
    type: size
    default: 200M
    at: [Middleware, body-limit, spec, buffering, maxRequestBodyBytes]
  - name: traefik-chart
    usage: the Traefik chart's `address`
    type: chart
    default: oci://ghcr.io/traefik/helm/traefik
    at: [OCIRepository, private-ingress, spec, url]
  - name: traefik-version
    usage: the Traefik chart's `version`
    type: version
    default: 41.3.0
    at: [OCIRepository, private-ingress, spec, ref, tag]
