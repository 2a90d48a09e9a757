apiVersion: batch/v1
kind: CronJob
metadata:
  name: backup
  namespace: pilotlight-backup
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
spec:
  schedule: {{ yaml (.Get "schedule") }}
  concurrencyPolicy: Forbid
  # Each Job's report goes with it.
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      backoffLimit: 0
      # 23 hours. What a run has uploaded by then, the next one need not.
      activeDeadlineSeconds: 82800
      template:
        metadata:
          labels:
            pilotlight.sh/backup-role: run
        spec:
          serviceAccountName: backup
          restartPolicy: Never
          enableServiceLinks: false
          containers:
            - name: backup
              image: {{ yaml (.Get "backup-image") }}
              command: [sh, /scripts/run.sh]
              # The workers get these variables too.
              env:
                - name: CLUSTER_NAME
                  value: {{ yaml (.Get "cluster-name") }}
                - name: POD_NAME
                  valueFrom: {fieldRef: {fieldPath: metadata.name}}
                - name: POD_NAMESPACE
                  valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
                # These two keep restic small enough for a Pi.
                - name: GOMAXPROCS
                  value: "1"
                - name: GOGC
                  value: "20"
              resources:
                requests: {cpu: 10m, memory: 96Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                seccompProfile:
                  type: RuntimeDefault
                capabilities:
                  drop: [ALL]
                  add: [DAC_OVERRIDE]
              volumeMounts:
                - {name: scripts, mountPath: /scripts, readOnly: true}
                - {name: store, mountPath: /store, readOnly: true}
                - {name: tmp, mountPath: /tmp}
                - {name: cache, mountPath: /cache}
{{- if .Get "repository-volume" }}
                - {name: repository, mountPath: /repository}
{{- end }}
          volumes:
            - name: scripts
              configMap: {name: backup-scripts}
            - name: store
              secret: {secretName: backup-store, defaultMode: 256}
            # Secrets pass through here, and must not reach a disk.
            - name: tmp
              emptyDir: {medium: Memory}
            - name: cache
              emptyDir: {}
{{- with .Get "repository-volume" }}
            - name: repository
              {{ . }}
{{- end }}
