package backup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/coverage"
	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/internal/steps/backups"
)

// trial is a store on its way from the first look at it to its first backup.
type trial struct {
	*pipeline.Snapshot
	choice
	present            *coverage.Cluster
	image, clusterName string
	// exists says that the store holds a repository, once it has been tried.
	exists bool
}

// planFirstBackup tries the store before the commit, and backs up after it. It
// plans nothing if git has this very store, and the last backup to it went well.
func planFirstBackup(ctx context.Context, e *addon.Edit, c choice) error {
	present, err := coverage.Read(ctx, e.Cluster)
	if err != nil || len(c.changed) == 0 && present.HasSaved(c.String()) {
		return err
	}
	t := &trial{Snapshot: e.Snapshot, choice: c, present: present, image: e.Values["backup-image"], clusterName: e.Values["cluster-name"]}
	places, err := t.places(ctx)
	// The add-on's namespace comes only with the commit, and a refusal is to leave nothing behind.
	namespace := metav1.NamespaceSystem
	if present.CronJob != nil {
		namespace = backup.Namespace
	}
	e.Changes = slices.Concat(e.Changes, t.planBackup(), plan.Plan{{
		Writes: []report.Change{backups.Creation(namespace, "probe")},
		Apply:  func(ctx plan.WriteContext) error { return t.try(ctx, namespace, places) },
	}}.In(plan.Trial))
	return err
}

// places says where to try the store: a folder on every node, and any other store on whichever.
func (t *trial) places(ctx context.Context) (places []backup.ProbeOptions, _ error) {
	if _, isFolder := backup.Folder(t.String()); !isFolder {
		return []backup.ProbeOptions{{}}, nil
	}
	nodes, err := t.Cluster.List(ctx, "v1", "Node", "")
	for _, node := range nodes {
		if !kube.IsReady(node) {
			t.Warn("the node "+node.GetName()+" is down, so the folder is not tried there", "see that it mounts the NAS too")
			continue
		}
		place := backup.ProbeOptions{Node: node.GetName()}
		for _, facts := range t.present.Claims {
			if folder := folderOn(facts.Volume, nested.Text(node, "metadata", "labels", corev1.LabelHostname)); folder != "" && backup.LeftAlone(facts) == "" {
				place.Folders = append(place.Folders, folder)
			}
		}
		places = append(places, place)
	}
	if err == nil && len(places) == 0 {
		err = report.Errorf(report.Refused, "no node is ready to try the folder").WithHint("`pilotlight doctor` says what is wrong with them")
	}
	return places, err
}

// folderOn gives the folder of a volume that is tied to a host, or "".
func folderOn(volume *corev1.PersistentVolume, host string) string {
	if volume == nil || volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		return ""
	}
	for _, term := range volume.Spec.NodeAffinity.Required.NodeSelectorTerms {
		for _, match := range term.MatchExpressions {
			if match.Key == corev1.LabelHostname && match.Operator == corev1.NodeSelectorOpIn && slices.Contains(match.Values, host) {
				return cmp.Or(cmp.Or(volume.Spec.Local, &corev1.LocalVolumeSource{}).Path, cmp.Or(volume.Spec.HostPath, &corev1.HostPathVolumeSource{}).Path)
			}
		}
	}
	return ""
}

func (t *trial) try(ctx plan.WriteContext, namespace string, places []backup.ProbeOptions) error {
	var first backup.Probe
	for i, place := range places {
		task, title := backup.Store{Image: t.image, Values: t.Data}.Probe(place), "Try "+t.String()
		if task.Job.Namespace = namespace; len(places) > 1 {
			title += " on " + place.Node
		}
		err := t.runner().Run(ctx, title, task, func(lines []string) (string, error) {
			probe, err := backup.ReadProbe(lines)
			if i == 0 {
				first = probe
			} else if err == nil && probe.Exists != first.Exists {
				err = report.Errorf(report.Refused, "the nodes %s and %s do not see the same files in %s", places[0].Node, place.Node, t).
					WithHint("mount the same share on every node, or give the store as nfs://HOST/FOLDER")
			}
			return "", err
		})
		if err != nil {
			return t.explain(err)
		}
	}
	t.exists = first.Exists
	return t.judge(first.Catalog)
}

func (t *trial) runner() backups.Runner { return backups.Runner{Cluster: t.Cluster, Events: t.Sink} }

// explain words what a nightly run would say for someone who has just named the store.
func (t *trial) explain(err error) error {
	switch cause := backup.CauseOf(err); {
	case cause == backup.WrongPassword && t.generated:
		return report.Errorf(report.Refused, "%s already holds a restic repository, whose password git does not have", t).
			WithHint("if it is another cluster's, give this one a folder of its own, such as %s/%s; to use it, put its %s in the file of --repository-env-file",
				strings.TrimRight(t.String(), "/"), t.clusterName, backup.PasswordKey)
	case cause == backup.WrongPassword && slices.Contains(t.changed, backup.PasswordKey):
		return report.Errorf(report.Refused, "the password does not open the restic repository in %s", t).
			WithHint("check %s in the file of --repository-env-file; put a value that has a space or a # in single quotes", backup.PasswordKey)
	case cause == backup.Denied:
		return report.Errorf(report.Refused, "%s refuses the login, or is not trusted", t).WithDetails(report.Split(err)[0].Details...).
			WithHint("check the login, that the bucket or folder exists and may be written to, and the server's certificate or host key")
	case cause == backup.WrongPassword, cause == backup.SameDisk:
		problem := report.Split(err)[0]
		problem.Code = report.Refused
		return problem
	}
	return err
}

// judge refuses a store that answers, but is not this cluster's to write to.
func (t *trial) judge(catalog backup.Catalog) error {
	if t.replaces && !t.exists {
		return report.Errorf(report.Refused, "%s holds no repository to try the given password on, so git's is not replaced", t).
			WithHint("take %s out of the file of --repository-env-file", backup.PasswordKey)
	}
	if !t.exists && slices.ContainsFunc(t.present.Reports, func(r backup.Report) bool { return r.Repository == t.String() && r.Failure == nil }) {
		t.Warn("the repository that was in "+t.String()+" is gone, with all its snapshots, so a new one is created", "")
	}
	id, err := t.ClusterID()
	if err != nil || !t.isNew {
		return err
	}
	others := sets.Where(catalog.Clusters(), func(c backup.Cluster) bool { return c.UID != id })
	if stranger, found := sets.Find(others, func(c backup.Cluster) bool { return c.Name != t.clusterName }); found {
		return report.Errorf(report.Refused, "%s holds the backups of another cluster, %s", t, stranger.Name).
			WithDetails("its last backup: "+report.Stamp(stranger.Last)).WithHint("give this cluster, %s, a bucket or folder of its own", t.clusterName)
	}
	if len(others) > 0 {
		t.Warn(fmt.Sprintf("the store has snapshots from an earlier cluster named %s, up to %s, and they stay", t.clusterName, report.Stamp(others[0].Last)),
			fmt.Sprintf("to get their data back, run `pilotlight backup restore NAMESPACE --at %q`", report.Stamp(others[0].Last)))
	}
	return nil
}

// planBackup is the only thing that ever creates a repository.
func (t *trial) planBackup() plan.Plan {
	if t.Wait == pipeline.WaitNone || t.Wait == pipeline.WaitFlux {
		t.Warn("with --wait "+string(t.Wait)+", no first backup is taken, and a new repository is not created", "run `pilotlight add backup` again for that")
		return nil
	}
	if t.DryRun {
		t.Say(report.Info, "a dry run does not try the store; the real run does so before it commits, and ends with a backup")
	}
	change := &plan.Change{}
	change.Apply = func(ctx plan.WriteContext) error {
		title := "Take a backup"
		if t.isNew || !t.exists {
			title = "Take the first backup"
		}
		taken, err := t.runner().Take(ctx, title, backup.NowOptions{Init: !t.exists})
		change.Writes = taken.Changes
		for _, claim := range taken.Claims {
			if claim.State == report.BackupSkipped {
				t.Say(report.Info, "the claim %s is not backed up: %s", claim, claim.Reason)
			}
		}
		if err != nil && !t.exists {
			t.Say(report.Info, "git has the store and its password; run `pilotlight add backup` again to finish the first backup")
		} else if err == nil && t.generated {
			t.Say(report.Info, "the store's password is in git, encrypted, so the age key is still all that you have to keep safe")
		}
		return err
	}
	return plan.Plan{change}.In(plan.Advice)
}
