package gitea

// appINI keeps Gitea on loopback, and turns off all that would call out.
const appINI = `RUN_USER = $USER
RUN_MODE = prod
WORK_PATH = $DIR

[server]
PROTOCOL = https
DOMAIN = $IP
HTTP_ADDR = $IP
HTTP_PORT = $WEB
ROOT_URL = https://$IP:$WEB/
CERT_FILE = $DIR/tls.crt
KEY_FILE = $DIR/tls.key
START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_DOMAIN = $IP
SSH_LISTEN_HOST = $IP
SSH_PORT = $SSH
OFFLINE_MODE = true

[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000

[security]
INSTALL_LOCK = true
DISABLE_WEBHOOKS = true
PASSWORD_HASH_ALGO = pbkdf2_v1

[service]
DISABLE_REGISTRATION = true

[repository]
DISABLE_MIGRATIONS = true

[log]
LEVEL = Warn

[indexer]
ISSUE_INDEXER_TYPE = db

[cron.update_checker]
ENABLED = false

[mirror]
ENABLED = false

[actions]
ENABLED = false

[packages]
ENABLED = false

[oauth2]
ENABLED = false

[openid]
ENABLE_OPENID_SIGNIN = false
ENABLE_OPENID_SIGNUP = false
`
