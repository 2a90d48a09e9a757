# shellcheck shell=busybox
# Talks to the Kubernetes API, with a wget that can only GET and POST.

account=/var/run/secrets/kubernetes.io/serviceaccount
case $KUBERNETES_SERVICE_HOST in
*:*) server="https://[$KUBERNETES_SERVICE_HOST]:$KUBERNETES_SERVICE_PORT" ;;
*) server="https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT" ;;
esac
# shellcheck disable=SC2034
here=/api/v1/namespaces/$POD_NAMESPACE

# request PATH FILE [OPTION...] rides out a restart of the API server. It leaves
# the status of a refusal in $refusal.
request() {
	local path=$1 file=$2 delay
	shift 2
	for delay in 1 2 4 8 16 32 0; do
		refusal=''
		SSL_CERT_FILE=$account/ca.crt wget -q -Y off -O "$file" --header "Authorization: Bearer $(cat $account/token)" \
			"$@" "$server$path" 2>/tmp/api-errors && return
		refusal=$(sed -n 's|.*HTTP/1\.. \(4[0-9][0-9]\).*|\1|p' /tmp/api-errors)
		[ "${refusal:-429}" = 429 ] || return 1
		sleep $delay
	done
	return 1
}

api_failed() { fail api "$1: $(tail -n 1 /tmp/api-errors)"; }

# get PATH NAME saves /tmp/NAME.json.
get() { request "$1" "/tmp/$2.json" || api_failed "reading $1"; }

# get_optional PATH NAME gives an empty list for a kind that the cluster does not have.
get_optional() {
	request "$1" "/tmp/$2.json" && return
	[ "$refusal" = 404 ] || api_failed "reading $1"
	echo '{"items":[]}' >"/tmp/$2.json"
}

# post PATH FILE counts a conflict as done, since the first answer may have been lost.
post() { request "$1" /dev/null --header 'Content-Type: application/json' --post-file "$2" || [ "$refusal" = 409 ]; }

delete_pod() {
	jq -n --arg name "$1" '{apiVersion: "policy/v1", kind: "Eviction", metadata: {$name}}' >/tmp/eviction.json
	post "$here/pods/$1/eviction" /tmp/eviction.json || [ "$refusal" = 404 ] || api_failed "deleting the pod $1"
}

# nap SECONDS is a sleep that a signal can end.
nap() {
	sleep "$1" >/dev/null 2>&1 &
	wait $!
}
