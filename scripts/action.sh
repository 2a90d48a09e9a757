#!/usr/bin/env bash
# The work of action.yml, which passes its inputs as variables.
set -euo pipefail

# Only as a flag does a wrong key fail the run: one that is merely found may be another cluster's.
with_key() {
	if [ -n "$INPUT_AGE_KEY" ]; then
		printf '%s\n' "$INPUT_AGE_KEY" | "$@" --age-key-file -
	else
		"$@"
	fi
}

with_key pilotlight check "$(realpath -- "$INPUT_DIRECTORY")" --output github

name=pilotlight-$$
kubeconfig=$RUNNER_TEMP/$name.kubeconfig
trap 'kind delete cluster --name "$name" --kubeconfig "$kubeconfig"' EXIT
kind create cluster --name "$name" --kubeconfig "$kubeconfig" --wait 3m

status=0
with_key pilotlight up --rehearse --yes --kubeconfig "$kubeconfig" --context "kind-$name" \
	--include "$(tr -s '[:space:]' , <<<"$INPUT_INCLUDE")" | tee "$RUNNER_TEMP/$name.txt" || status=$?
# Indented, it is a code block whatever it says.
sed 's/^/    /' "$RUNNER_TEMP/$name.txt" >>"$GITHUB_STEP_SUMMARY"
exit "$status"
