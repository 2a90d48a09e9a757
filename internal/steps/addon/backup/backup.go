// Package backup is the add-on that backs up the volumes with restic.
//
// The order keeps the password safe wherever a run is killed: the store is only
// tried before the commit, and its repository is created only after git has the
// password. Nothing ever replaces or drops a password that a repository may need.
package backup

import (
	"cmp"
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"maps"

	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/coverage"
	"github.com/pilotlight-sh/pilotlight/internal/backup/store"
	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
)

//go:embed addon.yaml app
var files embed.FS

type addOn struct {
	addon.Templates
	// password is for a new repository. It outlasts the attempts of a command.
	password string
}

// New gives the add-on, for one command.
func New() addon.Addon { return addOn{addon.Load(store.Addon, files), rand.Text() + rand.Text()} }

// Define commits the add-on if it is asked for. In `up`, it only says if it is missing.
func (b addOn) Define(ctx context.Context, e *addon.Edit) error {
	if e.Role == addon.Unasked {
		e.Changes = append(e.Changes, planReminder(e.Snapshot)...)
		return nil
	}
	given, err := readGiven(e.Given, e.Sink)
	if err != nil {
		return err
	}
	return e.FromTemplates(ctx, func(ctx context.Context, e *addon.Edit) error { return b.fit(ctx, e, given) })
}

func (b addOn) fit(ctx context.Context, e *addon.Edit, given given) error {
	inGit, err := store.InGit(e.Tree())
	switch {
	case err != nil:
		return err
	case inGit != nil:
		inGit.Conceal(e.Sink)
		e.InGit["repository-volume"] = backup.VolumeYAML(inGit.Current.String())
	case e.Present:
		return report.Errorf(report.Refused, "git has another add-on that is named %s", store.Addon).
			WithHint("take it back with `pilotlight remove backup`, and add its bundle again under another name")
	}
	chosen, err := given.choose(inGit, b.password)
	if err != nil {
		return err
	}
	chosen.Conceal(e.Sink)

	e.Values["repository-volume"] = backup.VolumeYAML(chosen.String())
	if !e.Present {
		label, _ := addon.Label(e.ClusterName()) // A name that is no label gives way.
		e.Values["cluster-name"] = cmp.Or(label, "cluster")
	}
	if err := errors.Join(fitScripts(e), commitStore(e, inGit, chosen)); err != nil {
		return err
	}
	return planFirstBackup(ctx, e, chosen)
}

// fitScripts brings git's scripts up to this pilotlight's, if it may.
func fitScripts(e *addon.Edit) error {
	e.Fact("scripts", backup.ScriptsYAML())
	configMap := addon.Object(e.Tree(), e.Name, "ConfigMap", "backup-scripts")
	if configMap == nil {
		return nil
	}
	var own map[string]string
	inGit := nested.Data(configMap.Unstructured)
	if err := yaml.Unmarshal([]byte(backup.ScriptsYAML()), &own); err != nil || maps.Equal(own, inGit) {
		return err
	}
	if !e.Update {
		e.Say(report.Info, "%s differs from the scripts of this pilotlight; `pilotlight add backup --update` replaces them", configMap.File)
		return nil
	}
	text, err := yaml.Marshal(inGit)
	e.InGit["scripts"] = string(text)
	return err
}

// planReminder is for a run that brings a cluster up, and finds data that nothing would bring back.
func planReminder(s *pipeline.Snapshot) plan.Plan {
	if s.Live.Running() || store.IsNamed(s.Tree()) {
		return nil
	}
	return plan.Plan{{Apply: func(ctx plan.WriteContext) error {
		present, _ := coverage.Read(ctx, s.Cluster) // Advice is no reason to fail.
		exposed := sets.Where(present.Backups().Claims, func(c report.ClaimBackup) bool { return c.State != report.BackupSkipped })
		if len(exposed) > 0 {
			s.Warn(fmt.Sprintf("the cluster has no backup, so a rebuild would lose the data of %s", report.Quantity(len(exposed), "claim")),
				"set one up with `pilotlight add backup --repository URL`")
		}
		return nil
	}}}.In(plan.Advice)
}

// Remove leaves the store as it is, and says where its password stays.
func (addOn) Remove(_ context.Context, r *addon.Removal) error {
	if secret := addon.Object(r.Tree(), store.Addon, "Secret", backup.StoreSecret); secret != nil {
		r.Remarks = append(r.Remarks, "a rebuild no longer restores any volume",
			fmt.Sprintf("the snapshots stay in their store, but only git's history keeps their password: it is in %s at commit %.8s", secret.File, r.Git.Head()))
	}
	return nil
}
