description: Backups of volumes and generated Secrets, with restic
help: Commits a CronJob that backs up each claim, and the Secrets that git does not hold.
example: "  pilotlight add backup --repository s3:https://s3.example.com/backups --repository-env-file login.env"
parts:
  - {name: backup, folder: app}
options:
  - name: schedule
    usage: when to back up, as a `CRON` expression
    type: text
    default: 17 3 * * *
    at: [CronJob, backup, spec, schedule]
  - name: backup-image
    usage: restic's `image`
    type: image
    default: docker.io/restic/restic:0.18.1
    at: [CronJob, backup, spec, jobTemplate, spec, template, spec, containers, name=backup, image]
