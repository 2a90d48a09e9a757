apiVersion: apps/v1
kind: Deployment
metadata:
  name: tailscale
  namespace: tailscale
  annotations:
    pilotlight.sh/optional: >-
      the router cannot log in if its key in git has expired or was for one use; replace
      the key with `pilotlight add tailscale --update --auth-key-file FILE`
spec:
  # Two pods would share one identity.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: tailscale
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tailscale
    spec:
      serviceAccountName: tailscale
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: tailscale
          image: {{ yaml (.Get "tailscale-image") }}
          env:
            - name: TS_HOSTNAME
              value: {{ yaml (.Get "hostname") }}
            - name: TS_ROUTES
              value: {{ yaml (.Get "subnet") }}
            - name: TS_EXTRA_ARGS
              value: {{ yaml (.Arguments "login-server" "tags") }}
            - name: TS_AUTHKEY
              valueFrom:
                secretKeyRef:
                  name: tailscale-auth
                  key: TS_AUTHKEY
            - name: TS_AUTH_ONCE
              value: "true"
            - name: TS_KUBE_SECRET
              value: tailscale-state
            - name: TS_USERSPACE
              value: "true"
            - name: TS_ENABLE_HEALTH_CHECK
              value: "true"
          # Ready means logged in. It does not mean that the routes are approved.
          readinessProbe:
            httpGet:
              path: /healthz
              port: 9002
          resources:
            requests: {cpu: 10m, memory: 48Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
