package doctor

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// folderShell runs the script that looks at a host on a made-up root folder.
type folderShell struct {
	dir string
	// programs are sh functions that stand in for those of a healthy Pi, and then the fixture's own.
	programs string
	trips    int
}

const piPrograms = `uname() { [ "$1" = -n ] && echo One || echo aarch64; }
getconf() { [ "$1" = LONG_BIT ] && echo 64 || echo 4096; }
ip() { echo '1.1.1.1 via 10.0.0.254 dev eth0 src 10.0.0.1 uid 0'; }
df() { printf 'Filesystem 1024-blocks Used Available Capacity Mounted on\n/dev/root 33554432 1 %s 1%% /\n' "${free:-20000000}"; }
systemctl() { case $1 in cat) cat "etc/systemd/system/$2.service" ;; is-active) echo "${active:-active}" ;; is-enabled) echo "${enabled:-enabled}" ;; esac; }
`

func (s *folderShell) Read(ctx context.Context, script string) ([]byte, error) {
	s.trips++
	return exec.CommandContext(ctx, "/bin/sh", "-c", piPrograms+s.programs+"\n"+strings.Replace(script, "cd /\n", "cd "+ssh.Quote(s.dir)+"\n", 1)).Output()
}

func (*folderShell) Address() ssh.Address {
	return ssh.Address{User: "pi", Host: ssh.Host{Name: "one.local"}}
}
func (*folderShell) IP() netip.Addr      { return netip.Addr{} }
func (*folderShell) Events() report.Sink { return nil }

func look(t *testing.T, shell *folderShell) Node {
	t.Helper()
	facts, err := machine.Look(t.Context(), shell)
	if err != nil {
		t.Fatal(err)
	}
	return Node{Facts: facts, Role: k3s.Server}
}

// The script has to fetch every file that a rule reads.
func TestRulesSayTheSameOverSSH(t *testing.T) {
	for _, fixture := range hostFixtures {
		name := fixture.rule.name
		isCard := name == memoryCgroup.name && fixture.root[controllers]+fixture.root["proc/cgroups"] == ""
		if isCard || name == systemArchitecture.name || name == diskSpace.name || name == pageSize.name {
			continue // A running host is asked for these.
		}
		dir := fixture.root.write(t)
		here := &Host{dir: dir, files: os.DirFS(dir)}
		if fixture.arrange != nil {
			fixture.arrange(t, here)
		}
		here.dir = "/"
		rules := []rule[*Host]{fixture.rule}
		if got, want := fmt.Sprint(run(overSSH(look(t, &folderShell{dir: dir}), nil), rules)), fmt.Sprint(run(here, rules)); got != want {
			t.Errorf("%s:\n got %s\nwant %s", fixture.name, got, want)
		}
	}
}

const (
	serverUnit = "etc/systemd/system/k3s.service"
	agentCA    = "var/lib/rancher/k3s/agent/server-ca.crt"
	sockets    = "  sl  local_address rem_address   st\n   0: 00000000:0016 00000000:0000 0A 0\n   1: 0100000A:280A 0200000A:D431 01 0\n"
	fstab      = "# disks\nproc /proc proc defaults 0 0\n/swap none swap sw 0 0\nUUID=1 /mnt/my\\040ssd/ ext4 nofail 0 2\nUUID=2 /mnt/usb vfat noauto 0 0\n"
)

var runsK3s = files{serverUnit: "ExecStart=/usr/local/bin/k3s server\n", agentCA: "ours"}

var sshFixtures = []struct {
	rule, name string
	root       files
	programs   string
	// beside is another server, which is listed first.
	beside   files
	severity report.Severity
	words    string
}{
	{rule: "system-architecture", name: "a 64-bit kernel under a 32-bit system", programs: "getconf() { echo 32; }", severity: report.SeverityError, words: "pi@one.local: this is a 32-bit"},
	{rule: "system-architecture", name: "64-bit"},
	{rule: "page-size", name: "a Pi 5", root: files{bootFile: stockLine}, programs: "getconf() { echo 16384; }", severity: report.SeverityWarning, words: "`kernel=kernel8.img` to /boot/firmware/config.txt"},
	{rule: "disk-space", name: "full", programs: "free=0", severity: report.SeverityError, words: "0 MiB of 32.0 GiB is free for /var/lib/rancher/k3s"},
	{rule: "disk-space", name: "roomy"},
	{rule: "node-name", name: "a namesake", beside: files{"etc/": ""}, severity: report.SeverityError, words: "it is called one, and so is"},
	{rule: "node-name", name: "a name for k3s alone", beside: files{"etc/rancher/k3s/config.yaml": "node-name: two"}},
	{rule: "node-name", name: "no name for a node", programs: "uname() { echo 'my_pi'; }", severity: report.SeverityError, words: "my_pi"},
	{rule: "clock", name: "never set", programs: "date() { echo 1700000000; }", severity: report.SeverityError, words: "behind"},
	{rule: "clock", name: "ahead", programs: "date() { echo $(($(command date +%s) + 1800)); }", severity: report.SeverityWarning, words: "ahead of"},
	{rule: "clock", name: "right"},
	{rule: "systemd", name: "none", programs: "command() { false; }", severity: report.SeverityError},
	{rule: "systemd", name: "there"},
	{rule: "ports", name: "taken", root: files{"proc/net/tcp6": "   0: 00000000000000000000000000000000:192B 00000000000000000000000000000000:0000 0A 0\n"}, severity: report.SeverityError, words: "port 6443"},
	{rule: "ports", name: "sshd, and a connection", root: files{"proc/net/tcp": sockets}},
	{rule: "ports", name: "k3s's own", root: runsK3s.with(files{"proc/net/tcp": "   0: 00000000:192B 00000000:0000 0A 0\n"}), severity: unjudged},
	{rule: "mounts", name: "unplugged", root: files{"etc/fstab": fstab, "proc/mounts": "proc /proc proc rw 0 0\n"}, severity: report.SeverityWarning, words: "lists /mnt/my ssd, where"},
	{rule: "mounts", name: "plugged in", root: files{"etc/fstab": fstab, "proc/mounts": "proc /proc proc rw 0 0\n/dev/sda1 /mnt/my\\040ssd ext4 rw 0 0\n"}},
	{rule: "k3s-service", name: "running", root: runsK3s, beside: runsK3s},
	{rule: "k3s-service", name: "failed", root: runsK3s, programs: "active=failed", severity: report.SeverityError, words: "journalctl -u k3s`"},
	{rule: "k3s-service", name: "disabled", root: runsK3s, programs: "enabled=disabled", severity: report.SeverityWarning, words: "after a reboot"},
	{rule: "k3s-service", name: "an agent", root: files{"etc/systemd/system/k3s-node.service": "ExecStart=/usr/local/bin/k3s agent\n"}, severity: report.SeverityError, words: "runs as an agent"},
	{rule: "k3s-service", name: "two clusters", root: runsK3s, beside: runsK3s.with(files{agentCA: "theirs"}), severity: report.SeverityError, words: "another cluster"},
}

func TestRulesOverSSH(t *testing.T) {
	seen := map[string][]report.Severity{}
	for _, fixture := range sshFixtures {
		seen[fixture.rule] = append(seen[fixture.rule], fixture.severity)
		t.Run(fixture.rule+"/"+fixture.name, func(t *testing.T) {
			var fleet []Node
			if fixture.beside != nil {
				fleet = append(fleet, look(t, &folderShell{dir: fixture.beside.write(t)}))
			}
			shell := &folderShell{dir: files{"etc/": ""}.with(fixture.root).write(t), programs: fixture.programs}
			n := look(t, shell)
			wantOutcome(t, checkNode(overSSH(n, append(fleet, n)), slices.Concat(hostRules, nodeRules, installedRules)), fixture.rule, fixture.severity, fixture.words)
			if shell.trips != 1 {
				t.Errorf("it took %d round trips", shell.trips)
			}
		})
	}
	for _, name := range names(slices.Concat(nodeRules, installedRules)) {
		if !slices.Contains(seen[name], passes) || !slices.Contains(seen[name], report.SeverityError) && !slices.Contains(seen[name], report.SeverityWarning) {
			t.Errorf("%s lacks a passing or a failing fixture", name)
		}
	}
}

func TestK3sInUnusualPlaces(t *testing.T) {
	shell := &folderShell{dir: files{
		serverUnit:                   "ExecStart=/usr/local/bin/k3s server --config '/etc/my $k3s.yaml'\n",
		"etc/my $k3s.yaml.d/10.yaml": "data-dir: /mnt/it's\n", "mnt/it's/server/token": "K10::server:secret\n", "mnt/it's/server/db/state.db": "",
		"usr/local/bin/k3s": "#!/bin/sh\necho 'k3s version v1.33.4+k3s1 (148243c4)'; echo go version go1.24\n",
	}.write(t)}
	if err := os.Chmod(filepath.Join(shell.dir, k3s.Program), 0o700); err != nil {
		t.Fatal(err)
	}
	n := look(t, shell)
	got := fmt.Sprintln(n.IP, n.K3s.Version, len(n.K3s.SHA256), n.K3s.Token, n.K3s.Datastore, slices.Collect(maps.Keys(n.K3s.ConfigFiles)), n.Skew < time.Second)
	if want := "10.0.0.1 v1.33.4+k3s1 64 K10::server:secret sqlite [/etc/my $k3s.yaml.d/10.yaml] true\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestMemoryCgroupFix(t *testing.T) {
	for name, c := range map[string]struct {
		root files
		want string // empty where no edit can help
	}{
		"never edited":        {cgroupOff, fixedLine + "\n"},
		"no line break":       {cgroupOff.with(files{bootFile: stockLine}), fixedLine},
		"a second line":       {cgroupOff.with(files{bootFile: stockLine + " \r\n" + cgroupWords}), fixedLine + " \r\n" + cgroupWords},
		"turned off":          {cgroupOff.with(files{bootFile: fixedLine + " cgroup_disable=memory"}), fixedLine + " cgroup_disable=memory " + cgroupWords},
		"no reboot yet":       {cgroupOff.with(files{bootFile: fixedLine}), fixedLine},
		"an empty first line": {root: cgroupOff.with(files{bootFile: "\n" + stockLine})},
		"a kernel without it": {root: cgroupOff.with(files{bootFile: fixedLine, "proc/cmdline": fixedLine})},
		"no Pi":               {root: files{controllers: "cpu io\n"}},
	} {
		n := look(t, &folderShell{dir: c.root.write(t)})
		fix, needed := MemoryCgroupFix(n.Facts)
		refused := slices.ContainsFunc(CheckNodes([]Node{n}), func(f report.Finding) bool { return f.Rule == memoryCgroup.name })
		if string(fix.New) != c.want || needed == refused || needed && (fix.File != "/"+bootFile || string(fix.Old) != c.root[bootFile]) {
			t.Errorf("%s: got %q, %t; refused: %t", name, fix, needed, refused)
		}
	}
}
