description: A message when a sync or a backup fails
help: |-
  Has Flux send a message when it cannot apply a commit, when a Helm release fails, or
  when a backup has failed or is overdue. The address is committed encrypted, after a
  test message has been sent to it.

  Flux watches the namespaces that hold its objects today. Run the command again when
  there is a new one; `pilotlight check` tells you when.
example: |2-
    # The file holds the address of the topic or the webhook
    pilotlight add alerts --to ntfy --address-file address.txt

    pilotlight add alerts --to telegram --bot-token-file bot.txt --chat=-1001234567890
parts:
  - {name: alerts, folder: app}
options:
  - name: to
    usage: "the `service` that gets the messages: ntfy, discord, slack, telegram, webhook"
    type: choice
    choices: [ntfy, discord, slack, telegram, webhook]
    required: true
    at: [Provider, alerts, metadata, annotations, pilotlight.sh/service]
  - name: address
    usage: a `file` with the URL of the topic or the webhook
    type: secret
    variable: PILOTLIGHT_ALERTS_ADDRESS
    at: [Secret, alerts, address]
  - name: bot-token
    usage: a `file` with the token of a Telegram bot
    type: secret
    variable: PILOTLIGHT_ALERTS_BOT_TOKEN
    at: [Secret, alerts, token]
  - name: chat
    usage: the `ID` of the Telegram chat that the bot writes to
    type: text
    at: [Provider, alerts, spec, channel]
