package hosts

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"path"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts/systemd"
)

const (
	// k3sProgram is what the mirror's k3s runs, with its version, its architecture and the name that it was called by.
	k3sProgram = "k3s-stand-in"
	// unrecorded marks the lab's own commands.
	unrecorded = "LAB_UNRECORDED=1 exec sh -es"
)

// intercept answers a program that is about to run: see image/intercept.c.
func (b *boot) intercept(conn net.Conn) {
	message, _ := io.ReadAll(conn) // The program may have been killed.
	words := strings.Split(strings.TrimSuffix(string(message), "\x00"), "\x00")
	if len(words) < 3 || strings.HasPrefix(path.Base(words[2]), "sshd") {
		return
	}
	asRoot, args := words[0] == "root", words[2:]
	if words[1] == "recorded" && !slices.Contains(args, unrecorded) {
		b.record(strings.Join(args, " "))
	}
	if asRoot && len(args) > 1 && path.Base(args[0]) == "sh" && path.Base(args[1]) == "k3s-killall.sh" {
		b.k3s.KillPods() // They are not among the host's processes, where the script looks for them.
		b.killedAll.Store(true)
	}
	if b.killedAll.Load() && args[0] == "rm" {
		b.fleet.network.StopErased() // An uninstaller goes on to its next rm once the data is gone.
	}
	_, _ = io.WriteString(conn, b.standIn(path.Base(args[0]), args[1:], asRoot))
}

func (h *Host) record(command string) {
	h.mu.Lock()
	h.commands = append(h.commands, command)
	before := h.beforeCommand
	h.mu.Unlock()
	if before != nil {
		before(command)
	}
}

// standIn returns the script that runs in a program's place, or nothing if the real program should run.
func (b *boot) standIn(program string, args []string, asRoot bool) string {
	spec, line := locked(b.Host, &b.spec), strings.Join(append([]string{program}, args...), " ")
	switch line {
	case "reboot", "systemctl reboot", "systemctl reboot --no-block", "systemctl --no-block reboot", "shutdown -r now":
		if !asRoot {
			return failing("Call to Reboot failed: Interactive authentication required.", 1)
		}
		go b.rebootItself(b)
		return "exit"
	case "getconf PAGESIZE", "getconf PAGE_SIZE":
		return printing(cmp.Or(spec.PageSize, 4096))
	case "getconf LONG_BIT":
		return printing(cmp.Or(when(spec.is32Bit(), "32"), "64"))
	case "dpkg --print-architecture":
		return printing(cmp.Or(when(spec.is32Bit(), "armhf"), spec.kernelArch()))
	case "timedatectl show -p NTPSynchronized --value":
		return printing(cmp.Or(when(spec.ClockOffset == 0, "yes"), "no"))
	case "hostname -I":
		return printing(b.IP)
	}
	switch program {
	case "systemctl":
		return replaying(b.systemd.Systemctl(args, asRoot))
	case "journalctl":
		return replaying(b.systemd.Journalctl(args))
	case k3sProgram:
		return b.k3sCommand(args[0], args[1], args[2:], asRoot)
	case "uname":
		return `uname "$@" | sed "s/$(uname -m)/` + spec.machine() + `/g"`
	case "date":
		return when(spec.ClockOffset != 0, fmt.Sprintf(`exec date -d '%.0f seconds' "$@"`, spec.ClockOffset.Seconds()))
	case "df":
		numbers := cmp.Or(when(spec.FullDisk, `$3 = $2; $4 = 0; $5 = "100%"`), `$3 = 5000000; $4 = 25000000; $5 = "17%"`)
		return `out=$(df "$@"); status=$?; printf %s "$out" | awk 'NR > 1 { $2 = 30000000; ` + numbers + ` } 1'; exit $status`
	case "ip":
		return when(strings.Contains(line, " route get "), printing(args[len(args)-1]+" dev eth0 src "+b.IP+" uid 0"))
	case "sync":
		return "exit" // It would wait for this machine's disks.
	case "reboot", "shutdown", "timedatectl":
		return replaying(systemd.Unknown(line))
	}
	return ""
}

func (b *boot) k3sCommand(version, arch string, args []string, asRoot bool) string {
	if arch != b.k3s.Arch {
		return failing("/usr/local/bin/k3s: cannot execute binary file: Exec format error", 126)
	}
	ours := 3 // The version, the architecture and the name.
	if args[0] != "kubectl" && len(args) > 1 {
		ours, args = 4, args[1:]
	}
	switch {
	case args[0] == "--version", args[0] == "-v":
		return printing("k3s version " + version + " (1ab0000d)\ngo version go1.26.0")
	case args[0] == "kubectl":
		return fmt.Sprintf(`shift %d; KUBECONFIG=${KUBECONFIG:-/etc/rancher/k3s/k3s.yaml} exec /usr/lib/lab/kubectl "$@"`, ours)
	case args[0] == "server" && slices.Contains(args, "--cluster-reset") && asRoot:
		if err := b.k3s.ResetCluster(args); err != nil {
			return failing(err.Error(), 1)
		}
		return printing("Managed etcd cluster membership has been reset, restart without --cluster-reset flag now.")
	}
	return replaying(systemd.Unknown("k3s " + strings.Join(args, " ")))
}

func printing(line any) string { return replaying(systemd.Result{Stdout: fmt.Sprintln(line)}) }

func failing(line string, status int) string {
	return replaying(systemd.Result{Stderr: line + "\n", Status: status})
}

func replaying(result systemd.Result) string {
	return fmt.Sprintf("printf %%s %s; printf %%s %s >&2; exit %d", quote(result.Stdout), quote(result.Stderr), result.Status)
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
