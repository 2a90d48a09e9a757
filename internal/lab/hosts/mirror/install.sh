#!/bin/sh
# The lab's installer of k3s. It has the effects that upstream documents for its own, but cannot download.
set -euf
fail() { echo "[ERROR] $1" >&2; exit 1; }
bin=${INSTALL_K3S_BIN_DIR:-/usr/local/bin}
[ "$(id -u)" = 0 ] || fail "the lab's installer must run as root"
[ "${INSTALL_K3S_SKIP_DOWNLOAD-}" = true ] || fail "Download failed"
[ -x "$bin/k3s" ] || fail "Executable k3s binary not found at $bin/k3s"

# shellcheck disable=SC2086 # The variable holds several arguments.
set -- ${INSTALL_K3S_EXEC-} "$@"
case ${1:--} in
-*) if [ -n "${K3S_URL-}" ]; then role=agent; else role=server; fi ;;
*) role=$1 && shift ;;
esac
if [ "$role" = server ]; then name=k3s; else name=k3s-$role; fi
unit=/etc/systemd/system/$name.service
installed() { cat "$bin/k3s" "$unit" "$unit.env" 2>/dev/null | cksum; }
before=$(installed)

for link in kubectl crictl ctr; do
	[ -e "$bin/$link" ] || ln -s k3s "$bin/$link"
done
cat >"$bin/k3s-killall.sh" <<'END'
#!/bin/sh
for unit in /etc/systemd/system/k3s*.service; do
	[ ! -s "$unit" ] || systemctl stop "${unit##*/}"
done
! command -v tailscale >/dev/null || tailscale set --advertise-routes=
# Upstream's script ends with a call of iptables, which Raspberry Pi OS lacks.
exit 127
END
cat >"$bin/$name-uninstall.sh" <<END
#!/bin/sh
$bin/k3s-killall.sh
systemctl disable $name
rm -f $unit $unit.env $bin/$name-uninstall.sh
systemctl daemon-reload
! ls /etc/systemd/system/k3s*.service 2>/dev/null || exit 0
rm -rf /etc/rancher/k3s /var/lib/rancher/k3s /var/lib/kubelet
cd $bin && rm -f k3s kubectl crictl ctr k3s-killall.sh
END
chmod 755 "$bin/k3s-killall.sh" "$bin/$name-uninstall.sh"

# Whatever an earlier run put in the unit and its environment is lost.
systemctl disable "$name" >/dev/null 2>&1 || true
rm -f "$unit" "$unit.env"
install -m 600 /dev/null "$unit.env"
# As with upstream's, a value loses its backslashes and its repeated spaces.
export -p | grep -E '^export (K3S_|CONTAINERD_|(NO|HTTPS?)_PROXY|(no|https?)_proxy)' |
	sed -E 's/^export //; s/\\(.)/\1/g; s/ +/ /g' >"$unit.env"
{
	printf '%s\n' '[Install]' WantedBy=multi-user.target '' '[Service]' Type=notify \
		'EnvironmentFile=-/etc/default/%N' 'EnvironmentFile=-/etc/sysconfig/%N' "EnvironmentFile=-$unit.env" \
		TimeoutStartSec=0 Restart=always "ExecStart=$bin/k3s \\" "    $role \\"
	for argument; do
		printf "\t'%s' \\\\\n" "$argument"
	done
	echo
} >"$unit"

[ "${INSTALL_K3S_SKIP_ENABLE-}" != true ] || exit 0
systemctl enable "$unit"
systemctl daemon-reload
[ "${INSTALL_K3S_SKIP_START-}" != true ] || exit 0
if [ "$(installed)" != "$before" ] || [ "${INSTALL_K3S_FORCE_RESTART-}" = true ]; then
	systemctl restart "$name"
fi
