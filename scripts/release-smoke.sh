#!/usr/bin/env bash
# Runs the smoke test in the lab, away from the checkout, with the program of a .deb.
# That of another architecture runs under qemu-user.
set -euo pipefail

package=${1:?usage: release-smoke.sh PACKAGE.deb}
scripts=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

dpkg-deb --extract "$package" "$work"
command=("$work/usr/bin/pilotlight")
case $(dpkg-deb --field "$package" Architecture) in
"$(dpkg --print-architecture)") ;;
amd64) command=(qemu-x86_64 "${command[@]}") ;;
arm64) command=(qemu-aarch64 "${command[@]}") ;;
armhf) command=(qemu-arm "${command[@]}") ;;
esac
printf '#!/usr/bin/env bash\nexec %s "$@"\n' "${command[*]@Q}" >"$work/pilotlight"
chmod +x "$work/pilotlight"

cd "$work"
# The lab puts the checkout's own build first in PATH, so this one goes before it from inside.
# shellcheck disable=SC2016
"$scripts/lab.sh" exec -- bash -c 'PATH=$PWD:$PATH && pilotlight version && "$0"' "$scripts/smoke.sh"
