//go:build lab

package hosts_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts/mirror"
)

// asPi runs a command through the real ssh, and returns all that it printed.
func asPi(f *hosts.Fleet, h *hosts.Host, input, command string) string {
	cmd := exec.Command("ssh", "-F/dev/null", "-oBatchMode=yes", "-oIdentityAgent=none", "-oUserKnownHostsFile="+f.KnownHostsFile,
		"-i", f.KeyFile, "ssh://"+h.Target(), command)
	cmd.Stdin = strings.NewReader(input)
	out, _ := cmd.CombinedOutput()
	return string(out)
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, part := range wanted {
		if !strings.Contains(text, part) {
			t.Fatalf("want %q in:\n%s", part, text)
		}
	}
}

func eventually(t *testing.T, wanted string, look func() string) {
	t.Helper()
	text := look()
	for deadline := time.Now().Add(2 * time.Minute); !strings.Contains(text, wanted) && time.Now().Before(deadline); text = look() {
		time.Sleep(100 * time.Millisecond)
	}
	contains(t, text, wanted)
}

func TestHostPlaysAPi(t *testing.T) {
	t.Parallel()
	f := hosts.Start(t, hosts.Spec{
		Name: "attic", Machine: "armv7l", PageSize: 16384, FullDisk: true, ClockOffset: -20 * 365 * 24 * time.Hour,
		SudoPassword: true, PortsInUse: []int{6443}, DataDisk: "/mnt/data",
	})
	h := f.Host(1)
	if h.Boots() != 0 {
		t.Error("the host booted before it was used")
	}
	contains(t, asPi(f, h, "", "uname -nm; getconf PAGESIZE; df -Pk /; ss -ltn; mountpoint /mnt/data; date +%Y; cat /sys/fs/cgroup/cgroup.controllers"),
		"attic armv7l\n16384\n", " 0 100% /\n", ":6443 ", "is a mountpoint", fmt.Sprintln(time.Now().Add(-20*365*24*time.Hour).Year()), "io pids")
	contains(t, asPi(f, h, "wrong\n", "sudo -S id"), "incorrect password")
	contains(t, asPi(f, h, "", "systemctl reboot"), "authentication required")

	// Root lacks every right that reaches this machine: only ten capabilities are left, and the rest is read-only.
	contains(t, h.Run("grep CapBnd /proc/self/status; for at in /usr /proc /sys /run/lab; do findmnt -no TARGET,VFS-OPTIONS $at | tr -s ' '; done"),
		"00000000200404fb", "/usr ro,", "/proc ro,", "/sys ro,", "/run/lab ro,")

	changes := f.ChangesDuring(func() {
		asPi(f, h, h.Password+"\nsed -i '1s/$/ cgroup_enable=memory/' /boot/firmware/cmdline.txt; echo kept >/mnt/data/file", "sudo -S sh")
	})
	contains(t, strings.Join(changes, "\n"), "+/boot/firmware/cmdline.txt", "+/mnt/data/file")
	if len(changes) != 3 || !slices.Contains(h.Commands(), "sed -i 1s/$/ cgroup_enable=memory/ /boot/firmware/cmdline.txt") {
		t.Errorf("want two files changed and the sed recorded, got %q and %q", changes, h.Commands())
	}
	h.Set(func(s *hosts.Spec) { s.SudoPassword = false })
	asPi(f, h, "", "sudo systemctl reboot")
	eventually(t, "io memory pids", func() string { return asPi(f, h, "", "cat /sys/fs/cgroup/cgroup.controllers") })

	h.Flash()
	contains(t, asPi(f, h, "", "true"), "HOST IDENTIFICATION HAS CHANGED")
	f.Trust()
	contains(t, asPi(f, h, "", "cat /sys/fs/cgroup/cgroup.controllers /mnt/data/file"), "io pids\nkept")
	h.Set(func(s *hosts.Spec) { s.DataDiskUnmounted, s.ClockOffset = true, 0 })
	h.Reboot()
	contains(t, asPi(f, h, "", "cat /mnt/data/file; cat /proc/mounts; ls /run/systemd/timesync"), "No such file", " /boot/firmware ", "synchronized")

	h.BeforeCommand(func(command string) {
		if command == "touch late" {
			h.PowerOff()
		}
	})
	asPi(f, h, "", "touch early; touch late")
	_, early := os.Stat(h.Root + "/home/pi/early")
	_, late := os.Stat(h.Root + "/home/pi/late")
	if _, err := net.Dial("tcp", h.Addr); err == nil || early != nil || late == nil {
		t.Errorf("want the power cut between two commands, got %v, %v and %v", early, late, err)
	}
}

func nodesOf(t *testing.T, server *hosts.Host) corev1client.NodeInterface {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", server.Kubeconfig())
	if err != nil {
		t.Fatal(err)
	}
	config.QPS = -1
	return corev1client.NewForConfigOrDie(config).Nodes()
}

// summary has each Node's name, version, readiness, zone and taints, or else the error.
func summary(t *testing.T, nodes corev1client.NodeInterface) func() string {
	return func() (text string) {
		list, err := nodes.List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err.Error()
		}
		for _, node := range list.Items {
			text += fmt.Sprintln(node.Name, node.Status.NodeInfo.KubeletVersion, node.Status.Conditions[0].Status, node.Labels["zone"], len(node.Spec.Taints))
		}
		return text
	}
}

func TestK3sKeepsItsRules(t *testing.T) {
	t.Parallel()
	ready := hosts.Spec{MemoryCgroup: true}
	f := hosts.Start(t, ready, ready, ready, hosts.Spec{Machine: "x86_64"})
	one, two, three, agent := f.Host(1), f.Host(2), f.Host(3), f.Host(4)
	const v = mirror.Stable
	// refused starts k3s without waiting for it, and reads why it is not ready.
	refused := func(h *hosts.Host, unit, reason string, env []string, args ...string) {
		t.Helper()
		h.InstallK3s(v, append(env, "INSTALL_K3S_SKIP_START=true"), args...)
		h.Run("systemctl restart --no-block " + unit)
		eventually(t, reason, func() string { return h.Run("journalctl -u " + unit + " -n 20 -o cat") })
		contains(t, h.Run("systemctl show -p ActiveState "+unit), "ActiveState=activating")
	}

	one.InstallK3s(v, nil, "--cluster-init")
	join := []string{"K3S_TOKEN=" + one.Token(), "K3S_URL=https://" + one.IP + ":6443"}
	refused(two, "k3s", "critical configuration value mismatch", join, "server", "--secrets-encryption")
	two.Run("systemctl stop k3s") // Or it could restart just when the installer has emptied its environment.
	two.InstallK3s(v, join, "server")
	three.InstallK3s(v, join, "server")
	agent.WriteFile("/etc/rancher/k3s/config.yaml", "node-name: lost\nnode-label: [zone=attic]\n", 0o600)
	agent.WriteFile("/etc/rancher/k3s/config.yaml.d/more.yaml", "node-name: worker\nnode-label+: [disk=ssd]\n", 0o600)
	agent.InstallK3s(mirror.Versions[0], join, "--node-taint", "slow=true:NoSchedule")
	nodes := nodesOf(t, two)
	contains(t, summary(t, nodes)(), "pi1 "+v+" True  0\npi2 ", "\npi3 ", "worker "+mirror.Versions[0]+" True attic 1\n")
	contains(t, two.Run("k3s --version"), "k3s version "+v)

	// A re-flashed first server starts a second cluster, and may rejoin only once its Node is gone.
	one.Flash()
	one.InstallK3s(v, nil, "--cluster-init")
	if clusters := f.Clusters(); len(clusters) != 2 {
		t.Fatalf("got %d clusters, want two", len(clusters))
	}
	one.Flash()
	join[1] = "K3S_URL=https://" + two.IP + ":6443"
	refused(one, "k3s", "duplicate node name", join, "server")
	agent.Flash()
	agent.Set(func(s *hosts.Spec) { s.MemoryCgroup = true })
	refused(agent, "k3s-agent", "Node password rejected", join, "--node-name=worker")
	for _, name := range []string{"pi1", "worker"} {
		if err := nodes.Delete(t.Context(), name, metav1.DeleteOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	eventually(t, "pi1 "+v+" True", summary(t, nodes))
	eventually(t, "worker "+v+" True  0", summary(t, nodes))
	if clusters := f.Clusters(); len(clusters) != 1 || !slices.Equal(clusters[0].Members(), []string{"pi2", "pi3", "pi1"}) {
		t.Fatalf("want one cluster that pi1 has joined last, got %d, the first with %q", len(clusters), clusters[0].Members())
	}

	one.PowerOff()
	contains(t, summary(t, nodes)(), "pi1 "+v+" Unknown")
	three.Set(func(s *hosts.Spec) { s.K3sFails = "no space left on device" })
	output, _ := three.Try("systemctl restart k3s || journalctl -u k3s")
	contains(t, output, "Job for k3s.service failed", `level=fatal msg="no space left on device"`)
	contains(t, summary(t, nodes)(), "apiserver not ready")
	one.PowerOn()
	eventually(t, "pi1 "+v+" True", summary(t, nodes))

	f.Flash(1, 2, 3)
	two.InstallK3s(v, nil)
	contains(t, summary(t, nodes)(), "unknown authority")
	refused(agent, "k3s-agent", "token CA hash does not match", join)
	join[0] = "K3S_TOKEN=" + two.Token()
	refused(one, "k3s", "etcd disabled", join, "server")
	direct := corev1client.NewForConfigOrDie(f.Clusters()[0].API).Nodes()
	two.Run("k3s-uninstall.sh")
	contains(t, summary(t, direct)(), "connection refused")

	three.Set(func(s *hosts.Spec) { s.K3sFails, s.DataDisk = "", "/mnt/data" })
	three.InstallK3s(v, nil, "--data-dir=/mnt/data/k3s")
	before := f.Clusters()
	three.Flash()
	three.InstallK3s(v, nil, "--data-dir=/mnt/data/k3s")
	if after := f.Clusters(); len(after) != 1 || after[0] != before[0] {
		t.Error("the cluster on a data disk did not outlast the card")
	}
}
