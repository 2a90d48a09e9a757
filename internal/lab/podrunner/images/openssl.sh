#!/bin/sh
# Debian's wget runs `openssl s_client -quiet -connect HOST:PORT ...` where Alpine's runs ssl_client. Alpine has no openssl program.
[ "${1-}" = s_client ] || { echo "sh: openssl: not found" >&2; exit 127; }
export SSL_CERT_FILE="${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}"
case $* in
# wget leaves the port on the address that is to be verified.
*-verify_ip*) set -- s_client -quiet -connect "$4" -verify_return_error -verify_ip "${4%:*}" ;;
esac
exec /usr/libexec/openssl "$@"
