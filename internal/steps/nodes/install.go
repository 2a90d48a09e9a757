package nodes

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/doctor"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/nodefile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// planPreparation has the slow work that a host outside the cluster can do at any time.
func (j *job) planPreparation(t *task) plan.Plan {
	if t.isMember {
		return nil
	}
	return inTurn("Prepare "+t.Name, j.prepare(t))
}

func (j *job) prepare(t *task) (writes []write) {
	if fix, needed := doctor.MemoryCgroupFix(t.facts); needed {
		if !bytes.Equal(fix.Old, fix.New) {
			writes = append(writes, t.upload(fix.File, 0o755, string(fix.Old), string(fix.New), known(fix.New)))
		}
		writes = append(writes, write{t.shownCommand("reboot, to switch the memory cgroup on", []string{"systemctl reboot"}), t.conn.Reboot})
		if len(t.Disks) > 0 { // One that was mounted only by hand is gone now.
			writes = append(writes, t.command("see that its data disks are back", remount(t.Disks)...))
		}
	}
	if t.changesBinary() {
		before, after := "", fmt.Sprintf("k3s %s for %s, SHA-256 %s", t.version, t.facts.Arch, j.wanted.Checksums[t.version][t.facts.Arch])
		if present := t.facts.K3s; present.Version != "" {
			before = fmt.Sprintf("k3s %s, SHA-256 %s", present.Version, present.SHA256)
		}
		writes = append(writes, t.upload(k3s.Program, 0o755, before, after, known(j.release[t.facts.Arch])))
	}
	return writes
}

// planStart ends when the node was seen to run as git says.
func (j *job) planStart(t *task) plan.Plan {
	writes := []write{t.command("note that a change has begun", "mkdir -p "+path.Dir(unfinishedFile), "touch "+unfinishedFile, "sync "+path.Dir(unfinishedFile))}
	if t.isMember {
		writes = append(writes, j.prepare(t)...)
	}
	if t.config["token-file"] != nil {
		writes = append(writes, t.upload(tokenFile, 0o600, "", masked, func(ctx plan.WriteContext) ([]byte, error) { return j.tokenFor(ctx, t) }))
	}
	if content := j.dropIn(t, t.config); !bytes.Equal(content, t.facts.K3s.ConfigFiles[dropInFile]) {
		writes = append(writes, t.upload(dropInFile, 0o600, j.shownDropIn(t), string(j.dropIn(t, j.wanted.withoutSecrets(t.config))), known(content)))
	}
	if t.runsInstaller() {
		writes = append(writes, j.install(t))
	}
	if other := t.facts.K3s.Unit; other != "" && other != t.unit() {
		writes = append(writes, t.command("stop the unit that k3s had before", "systemctl disable --now "+other))
	}
	if t.isSurvivor {
		writes = append(writes, t.leaveOldCluster())
	}
	if len(t.folders) > 0 {
		// Any user may write to a volume, so only root may enter the folder above it.
		writes = append(writes, t.command("make the folders of its volumes",
			"mkdir -p -m 0700 -- "+ssh.Quote(sets.Union(sets.Map(t.folders, path.Dir))...), "mkdir -p -m 0777 -- "+ssh.Quote(t.folders...)))
	}
	// A start that waits would hang for ever on a k3s that cannot join.
	writes = append(writes, t.command("start k3s", "systemctl stop "+t.unit(), "systemctl enable "+t.unit(), "systemctl start --no-block "+t.unit()))
	if j.survey.startsServersFirst() {
		return inTurn("Start k3s on "+t.Name, append(writes, write{do: func(ctx plan.WriteContext) error { return j.awaitAPI(ctx, t) }}))
	}
	if j.survey.action == found && t.host == j.survey.chosen {
		writes = append(writes, j.connectToFounder(t))
	}
	writes = append(writes,
		write{&report.Change{Verb: report.Update, Ref: nodeRef(t.Name)}, func(ctx plan.WriteContext) error {
			if err := j.awaitNode(ctx, t); err != nil {
				return err
			}
			return j.marks[t.Name].putOn(ctx, j.living.Client, t.Name)
		}},
		t.command("note that the change has ended", "rm "+unfinishedFile),
	)
	return inTurn(j.titleOf(t), writes)
}

func (j *job) titleOf(t *task) string {
	switch {
	case j.survey.action == found && t.host == j.survey.chosen:
		return "Start the cluster on " + t.Name
	case !t.isMember:
		return fmt.Sprintf("Join the %s %s", t.Role, t.Name)
	case t.changesBinary():
		return "Upgrade " + t.Name + " to k3s " + t.version
	}
	return "Restart k3s on " + t.Name
}

// shownDropIn is the one that the host has now, without its secrets.
func (j *job) shownDropIn(t *task) string {
	var config map[string]any
	if _ = yaml.Unmarshal(t.facts.K3s.ConfigFiles[dropInFile], &config); config == nil { // The facts have read it.
		return ""
	}
	return string(j.dropIn(t, j.wanted.withoutSecrets(config)))
}

// tokenFor reads it from a server. An agent gets the lesser one, if the cluster has two.
func (j *job) tokenFor(ctx plan.WriteContext, t *task) ([]byte, error) {
	source, script := j.survey.chosen, "cat token"
	if !t.isServer() {
		script = "if [ -s agent-token ]; then cat agent-token; else cat token; fi"
	}
	token, err := source.conn.Read(ctx, "cd "+ssh.Quote(source.dataDir()+"/server")+"\n"+script)
	whole := strings.TrimSpace(string(token))
	j.events.Conceal(whole, whole[strings.LastIndex(whole, ":")+1:])
	return token, err
}

// install has k3s's own script write the unit, and its scripts to stop and to uninstall.
func (j *job) install(t *task) write {
	script := func(value func(name string) string) (lines []string) {
		for _, name := range sets.Keys(t.settings.Env) {
			lines = append(lines, "export "+name+"="+ssh.Quote(value(name)))
		}
		return append(lines, "INSTALL_K3S_SKIP_DOWNLOAD=true INSTALL_K3S_SKIP_START=true sh -s - "+string(t.Role))
	}
	shown := script(func(name string) string { return j.wanted.show(name, t.settings.Env[name]) })
	return write{t.shownCommand("k3s's "+nodefile.Installer, shown), func(ctx plan.WriteContext) error {
		lines := script(func(name string) string { return t.settings.Env[name] })
		_, err := t.conn.Run(ctx, strings.Join(lines, "\n"), j.release[nodefile.Installer])
		return err
	}}
}

// leaveOldCluster stops pods that outlive k3s itself, since they would write to
// the volumes that the new cluster is about to use. The certificate of the old
// cluster goes last: until then, a later run knows that this is still to do.
func (t *task) leaveOldCluster() write {
	lines := []string{
		"test -x /usr/local/bin/k3s-killall.sh",
		// The script would withdraw the routes of the host's own Tailscale, which may be the user's way in.
		`idle=$(mktemp -d)`, `ln -s /bin/true "$idle/tailscale"`,
		// Its status is only that of its last command, which tidies iptables.
		`PATH="$idle:$PATH" /usr/local/bin/k3s-killall.sh >/dev/null 2>&1 || true`, `rm -r "$idle"`,
	}
	lines = append(lines, remount(t.Disks)...) // Some versions of that script unmount what is below the data folder, and remove the mount point.
	return t.command("stop the pods of the old cluster", append(lines,
		"cd "+ssh.Quote(t.dataDir()+"/agent"),
		"rm -f client-*.crt client-*.key serving-*.crt serving-*.key ./*.kubeconfig etc/*load-balancer.json",
		"rm -f server-ca.crt",
	)...)
}

// planForgetting lets a re-flashed host have its old name. k3s keeps a password
// for each name, and etcd a member, for as long as the Node is there.
func (j *job) planForgetting(t *task) plan.Plan {
	if j.living == nil {
		return nil
	}
	var writes []write
	cluster := j.living.Client
	if len(t.folders) > 0 {
		hold := &report.Change{Verb: report.Create, Ref: report.Ref{Kind: "Hold", Name: t.Name}, Diff: strings.Join(slices.Concat(t.folders, []string{""}), "\n")}
		writes = append(writes, write{hold, func(ctx plan.WriteContext) error { return j.opts.Volumes.Hold(ctx, cluster, t.Name) }})
	}
	if t.node != nil && t.hasLostItsDisk() {
		writes = append(writes, write{&report.Change{Verb: report.Delete, Ref: nodeRef(t.Name)}, func(ctx plan.WriteContext) error { return t.deleteNode(ctx, cluster) }})
	}
	// The password is on the card, also where the data folder is not.
	if len(writes) > 0 || t.isMember && (t.facts.K3s.Role == "" || t.unfinished && t.isDown) {
		password := report.SecretRef("kube-system", t.Name+".node-password.k3s")
		writes = append(writes, write{&report.Change{Verb: report.Delete, Ref: password}, func(ctx plan.WriteContext) error { return cluster.Delete(ctx, "v1", password) }})
	}
	return inTurn("Forget the old "+t.Name, writes)
}

// deleteNode waits, since k3s first takes a server out of etcd.
func (t *task) deleteNode(ctx plan.WriteContext, cluster *kube.Client) error {
	if err := cluster.Delete(ctx, "v1", nodeRef(t.Name)); err != nil {
		return err
	}
	return cluster.Await(ctx, "v1", nodeRef(t.Name), func(node *unstructured.Unstructured) (bool, error) {
		return node == nil || node.GetUID() != t.node.UID, nil
	})
}

func (j *job) connectToFounder(t *task) write {
	saved := &report.Change{Verb: report.Update, Ref: report.Ref{Kind: "Kubeconfig", Name: j.entry.Path()}}
	return write{saved, func(ctx plan.WriteContext) error {
		if err := j.awaitAPI(ctx, t); err != nil {
			return err
		}
		j.living = t.serves
		merge, err := j.entry.Save(ctx, t.access)
		j.adviseOn(merge)
		return err
	}}
}
