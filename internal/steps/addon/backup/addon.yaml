description: Nightly backups of the volumes, which a rebuild restores
help: |-
  Backs up every claim, and the Secrets that git does not hold, to a restic repository.
  From then on "pilotlight up" restores them on a rebuild, before any app starts.

  It tries the store from inside the cluster, generates a password, commits that and the
  login encrypted, and takes the first backup. To use a repository that exists, add its
  RESTIC_PASSWORD to the env file.

  The store is one of these, and the env file has its login as KEY=value lines:

    s3:https://HOST/BUCKET
        AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY
    b2:BUCKET:FOLDER
        B2_ACCOUNT_ID, B2_ACCOUNT_KEY
    rest:https://HOST/
        RESTIC_REST_USERNAME, RESTIC_REST_PASSWORD
    sftp:USER@HOST:/FOLDER
        no file, but --repository-ssh-key-file
    nfs://HOST/FOLDER
        no login
    /FOLDER
        no login; each node mounts the NAS there

  With --update it changes the login or the schedule, or moves to another store. The
  old store stays restorable.
example: |2-
    pilotlight add backup --repository s3:https://s3.example.com/backups --repository-env-file login.env
    pilotlight add backup --repository nfs://192.168.1.20/volume1/backups

    # Later on
    pilotlight add backup --schedule "30 2 * * *" --update
parts:
  - {name: backup, folder: app}
  - {name: backup-watch, folder: watch, watch: {namespace: pilotlight-backup, name: backup}}
options:
  - name: repository
    usage: the store's `URL`, as restic writes it
    type: address
  - name: repository-env
    usage: a `file` with the store's login, as KEY=value lines
    type: file
  - name: repository-ssh-key
    usage: a `file` with a private key for an SFTP store, without a passphrase
    type: file
  - name: repository-known-hosts
    usage: a `file` with the keys of the SFTP server (default your known_hosts)
    type: file
  - name: repository-ca
    usage: a `file` with the CA of a store that has its own
    type: file
  - name: schedule
    usage: when to back up, as a `CRON` expression in the server's time zone
    type: cron
    default: 17 3 * * *
    at: [CronJob, backup, spec, schedule]
  - name: backup-image
    usage: restic's `image`
    type: image
    default: docker.io/restic/restic:0.18.1
    at: [CronJob, backup, spec, jobTemplate, spec, template, spec, containers, name=backup, image]
  - name: cluster-name
    at: [CronJob, backup, spec, jobTemplate, spec, template, spec, containers, name=backup, env, name=CLUSTER_NAME, value]
