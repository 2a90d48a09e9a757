#!/usr/bin/env bash
# Fails the release if a binary is too large.
set -euo pipefail

binary=${1:?usage: release-size.sh BINARY}
limit=75000000
size=$(($(wc -c <"$binary")))
if ((size > limit)); then
	echo "$binary has $size bytes, and the limit is $limit: see docs/releasing.md#size" >&2
	exit 1
fi
echo "$binary has $size bytes"
