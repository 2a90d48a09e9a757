# shellcheck shell=busybox
# Hands over the Secrets of SNAPSHOT, compressed, from the byte OFFSET on. The log
# gets them only XORed with /store/pad, which is random and is used once.

scripts=${0%/*}
. "$scripts/store.sh"

bytes_of() { od -An -v -tu1 -w1024 "$1"; }

ask_store dump --no-lock "$SNAPSHOT" /secrets.json || restic_failed
gzip </tmp/out >/tmp/all
tail -c "+$((OFFSET + 1))" /tmp/all >/tmp/rest
head -c "$(wc -c </store/pad)" /tmp/rest >/tmp/part
bytes_of /store/pad >/tmp/pad
bytes_of /tmp/part | awk '{
	if ((getline line <"/tmp/pad") <= 0 || split(line, pad, " ") < NF) exit 1
	hex = ""
	for (i = 1; i <= NF; i++) hex = hex sprintf("%02x", xor($i + 0, pad[i] + 0))
	print "{\"sealed\":\"" hex "\"}"
}'
echo "{\"result\":{\"bytes\":$(wc -c </tmp/all)}}"
