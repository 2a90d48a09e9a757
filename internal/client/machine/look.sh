# shellcheck shell=sh
# The first look at a host. survey.go defines the functions, and adds what depends on k3s.
fact hostname uname -n
fact machine uname -m
fact bits getconf LONG_BIT
fact pagesize getconf PAGESIZE
fact time date +%s
fact route ip -4 route get 1.1.1.1
fact systemd command -v systemctl
fact mounts cat proc/mounts
fact fstab cat etc/fstab
fact sockets grep -hs ' 0A ' proc/net/tcp proc/net/tcp6
fact k3s usr/local/bin/k3s --version
fact sha256 sha256sum usr/local/bin/k3s

# What the rules of doctor read.
content proc/cgroups proc/cmdline sys/fs/cgroup/cgroup.controllers sys/firmware/devicetree/base/model \
	boot/firmware/current/cmdline.txt boot/firmware/cmdline.txt boot/cmdline.txt boot/firmware/config.txt boot/config.txt \
	sys/devices/platform/soc*/*firmware/get_throttled sys/class/hwmon/*/name sys/class/hwmon/*/in0_lcrit_alarm
present boot/firmware etc/rpi-issue run/systemd/timesync run/systemd/timesync/synchronized var/lib/rancher/k3s \
	etc/systemd/system etc/systemd/system/*.wants/* etc/systemd/system/k3s*.service etc/init.d/k3s etc/rancher/k3s/registries.yaml
mode etc/rancher/k3s/k3s.yaml
