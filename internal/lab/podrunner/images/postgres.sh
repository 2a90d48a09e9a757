#!/bin/sh
# The entry point of the lab's postgres image. Pods share the machine's network, so the server has only its socket.
set -eu

case ${1-} in -*) set -- postgres "$@" ;; esac
[ "${1-}" = postgres ] || exec "$@"

mkdir -p "$PGDATA"
if [ "$(id -u)" = 0 ]; then
	chown -R postgres "$PGDATA"
	chmod 700 "$PGDATA"
	# shellcheck disable=SC2016 # su's shell expands them.
	exec su -p postgres -c 'exec "$0" "$@"' -- "$0" "$@"
fi
if [ ! -s "$PGDATA/PG_VERSION" ]; then
	initdb --no-sync --no-locale --encoding=UTF8 --username=postgres
fi
exec "$@" -c listen_addresses= -c jit=off
