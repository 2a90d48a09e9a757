apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: scratch}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {greeting: hello}
---
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  nodeSelector: {kubernetes.io/hostname: second}
  securityContext: {runAsUser: 1000}
  initContainers:
    - name: prepare
      image: busybox:1.37
      command: [sh, -euc, 'cat /settings/greeting >/shared/greeting; if touch /settings/new; then exit 1; fi']
      volumeMounts: [{name: settings, mountPath: /settings}, {name: shared, mountPath: /shared}]
  containers:
    - name: main
      image: busybox:1.37
      env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
      command:
        - sh
        - -euc
        - |
          trap 'echo stopped >/notes/last; exit' TERM
          test "$$$$ $HOSTNAME" = "1 $(hostname)"
          echo "$(POD) $(id -u) $(cat /shared/greeting)" >/notes/first
          echo started >/dev/stdout
          sleep 1000 &
          wait
      volumeMounts: [{name: data, mountPath: /notes, subPath: notes}, {name: shared, mountPath: /shared}]
    - {name: pretended, image: "registry.example.com/exporter:1"}
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: data}}
    - {name: settings, configMap: {name: settings}}
    - {name: shared, emptyDir: {}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: edit}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{kind: ServiceAccount, name: default, namespace: default}]
---
apiVersion: v1
kind: Pod
metadata: {name: backup}
spec:
  schedulingGates: [{name: test}]
  restartPolicy: Never
  hostPID: true
  containers:
    - name: main
      image: docker.io/restic/restic:0.18.1
      envFrom: [{secretRef: {name: store}}, {configMapRef: {name: store}}]
      command:
        - sh
        - -euxc
        - |
          if command -v bash || command -v curl || touch /data/new || mount -t tmpfs tmpfs /tmp; then exit 1; fi
          account=/var/run/secrets/kubernetes.io/serviceaccount
          api() {
            SSL_CERT_FILE=$account/ca.crt wget -qO- --header "Authorization: Bearer $(cat $account/token)" --header 'Content-Type: application/json' "$@"
          }
          home=https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT/api/v1/namespaces/$(cat $account/namespace)
          api "$home/pods/app" >/tmp/app
          if wget -O- "$home" 2>&1 | grep HTTP/; then exit 1; fi # Nothing else trusts the cluster's CA.
          api --post-data '{"metadata": {"name": "report"}}' "$home/configmaps" | jq -e .metadata.uid

          # It sees the app, and neither the lab's programs nor the other Node's pods.
          if ps -o comm | grep -E 'etcd|postgres'; then exit 1; fi
          app=$(grep -l "pod$(jq -r .metadata.uid /tmp/app | tr - _).slice" /proc/[0-9]*/cgroup | cut -d/ -f3)
          test "$(echo $app | wc -w)" = 2
          kill -STOP $app
          for pid in $app; do until grep -q stopped /proc/$pid/status; do sleep 0.1; done; done
          kill -CONT $app

          test -f /host/var/lib/rancher/k3s/storage/*_data/notes/first
          test ! -e /host/usr
          mkdir /host/etc
          echo backup >/host/etc/pilotlight-was-here
          restic init
          restic backup /data
          jq -j .spec.nodeName /tmp/app >/dev/termination-log
      volumeMounts: [{name: data, mountPath: /data, readOnly: true}, {name: host, mountPath: /host}]
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: data}}
    - {name: host, hostPath: {path: /}}
---
apiVersion: v1
kind: Pod
metadata: {name: databases}
spec:
  restartPolicy: Never
  initContainers:
    - name: sqlite
      image: docker.io/keinos/sqlite3:3
      args: [sqlite3, /data/app.db, "pragma journal_mode=wal; create table notes (text)"]
      volumeMounts: [{name: data, mountPath: /data}]
    - name: server
      image: docker.io/library/postgres:15
      restartPolicy: Always
      volumeMounts: [{name: data, mountPath: /var/lib/postgresql/data, subPath: postgres}, {name: socket, mountPath: /var/run/postgresql}]
  containers:
    - name: client
      image: docker.io/library/postgres:15
      args: [sh, -euc, 'until pg_isready -q; do sleep 0.5; done; psql -U postgres -c "create table notes ()"; test "$(stat -c %u /data/postgres)" = 70; test -s /data/app.db']
      volumeMounts: [{name: data, mountPath: /data}, {name: socket, mountPath: /var/run/postgresql}]
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: scratch}}
    - {name: socket, emptyDir: {}}
---
apiVersion: v1
kind: Pod
metadata: {name: failing}
spec:
  restartPolicy: Never
  containers: [{name: main, image: "busybox:1.37", command: [sh, -c, echo last words; exit 3], terminationMessagePolicy: FallbackToLogsOnError}]
---
apiVersion: v1
kind: Pod
metadata: {name: unmounted}
spec:
  containers: [{name: main, image: "busybox:1.37"}]
  volumes: [{name: host, hostPath: {path: /nowhere, type: Directory}}]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: spare}
spec:
  storageClassName: local-path
  accessModes: [ReadWriteMany]
  capacity: {storage: 1Gi}
  nfs: {server: nas, path: /share}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: shared}
spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: retried}
spec:
  template:
    spec:
      restartPolicy: OnFailure
      securityContext: {runAsUser: 1000, fsGroup: 2000}
      containers:
        - name: main
          image: busybox:1.37
          command: [sh, -c, 'stat -c %g /tmp >>/share/runs; test $(wc -l </share/runs) = 2']
          securityContext: {readOnlyRootFilesystem: true}
          volumeMounts: [{name: share, mountPath: /share}, {name: tmp, mountPath: /tmp}]
      volumes: [{name: share, persistentVolumeClaim: {claimName: shared}}, {name: tmp, emptyDir: {}}]
