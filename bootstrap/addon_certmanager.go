package bootstrap

import (
	"cmp"
	"context"
	"path"
	"strings"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
)

const (
	certManagerGroup  = "cert-manager.io"
	kindClusterIssuer = "ClusterIssuer"
	appNameLabel      = "app.kubernetes.io/name"
)

// certManagerInstall is what runs cert-manager, and where its ClusterIssuers find their Secrets.
type certManagerInstall struct {
	*tree.Object
	secretsNamespace string
}

func findCertManager(t *tree.Tree) *certManagerInstall {
	if release, found := findRelease(t, certManager); found {
		values, _ := t.Values(release.Object) // The rules of `check` report values that are missing.
		return &certManagerInstall{release.Object, cmp.Or(text(objectOf(values), "clusterResourceNamespace"), release.TargetNamespace)}
	}
	for _, deployment := range t.OfKind("apps", kindDeployment) {
		if deployment.GetLabels()[appNameLabel] == certManager {
			return &certManagerInstall{deployment, deployment.GetNamespace()}
		}
	}
	for _, chart := range t.OfKind(k3sGroup, "HelmChart") {
		if path.Base(text(chart.Unstructured, "spec", "chart")) == certManager {
			return &certManagerInstall{chart, cmp.Or(text(chart.Unstructured, "spec", "targetNamespace"), chart.GetNamespace())}
		}
	}
	return nil
}

func clusterIssuers(t *tree.Tree) []*tree.Object {
	return t.OfKind(certManagerGroup, kindClusterIssuer)
}

func (u *up) fitCertManager(ctx context.Context, e *addonEdit) (err error) {
	install := findCertManager(u.draft.Tree())
	if install == nil {
		e.fact("secrets-namespace", certManager)
		err = u.guardUnknownCertManager(ctx)
	} else {
		e.fact("secrets-namespace", install.secretsNamespace)
	}
	if err != nil || e.present {
		return err
	}
	if install != nil {
		u.say(report.Info, "%s already runs cert-manager, so only the issuers are added; its chart and version stay", install.File)
		e.without, e.needs["issuers"] = "app", []*tree.Object{install.Object}
	}
	e.values["ca-certificate"], e.values["ca-key"], err = addon.NewAuthority(u.shortName(), time.Now())
	return err
}

// shortName is the cluster's, from its folder or else its repository.
func (u *up) shortName() string {
	return path.Base(path.Join(strings.TrimSuffix(u.url.Path(), ".git"), u.path))
}

// guardUnknownCertManager refuses a second one: the two would fight over the CRDs.
func (u *up) guardUnknownCertManager(ctx context.Context) error {
	deployments, err := u.cluster.List(ctx, "apps/v1", kindDeployment, "")
	for _, deployment := range deployments {
		if deployment.GetLabels()[appNameLabel] == certManager && deployment.GetDeletionTimestamp() == nil {
			return report.Errorf(report.Refused, "the cluster runs a cert-manager that git does not define, in the namespace %s", deployment.GetNamespace()).
				WithHint("commit a HelmRelease for that one, so that a rebuild has it too, or uninstall it; then run the command again")
		}
	}
	return err
}
