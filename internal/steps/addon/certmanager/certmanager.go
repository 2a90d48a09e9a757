// Package certmanager is the add-on cert-manager, with its ClusterIssuers.
package certmanager

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"embed"
	"encoding/pem"
	"errors"
	"fmt"
	"path"
	"regexp"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

const (
	name = "cert-manager"
	// Group is the API group of its kinds.
	Group = "cert-manager.io"
)

//go:embed addon.yaml app issuers
var files embed.FS

type certManager struct{ addon.Templates }

// New gives the add-on.
func New() addon.Addon { return certManager{addon.Load(name, files)} }

func (certManager) Define(ctx context.Context, e *addon.Edit) error {
	if e.Role == addon.Dependency && IsUsersOwn(e.Tree()) {
		return nil
	}
	return e.FromTemplates(ctx, fit)
}

// Remove looks for what uses cert-manager or, if that is the user's own and stays, the two issuers.
func (certManager) Remove(_ context.Context, r *addon.Removal) error {
	r.Mention = regexp.MustCompile(`(?i)issuer(Ref|Name)?:(.*\n){0,3}.*\b(acme|self-signed-ca)\n`)
	if r.Object(flux.HelmRelease, name) != nil {
		r.Mention = addon.MentionOf(Group)
	}
	r.Remarks = append(r.Remarks, "adding cert-manager again makes a new CA, which your devices will not trust yet")
	return nil
}

// Expiries gives the end of the CA.
func (certManager) Expiries(_ context.Context, s *pipeline.Snapshot) []report.Expiry {
	secret := addon.Object(s.Tree(), name, flux.Secret, "self-signed-ca")
	if secret == nil {
		return nil
	}
	block, _ := pem.Decode(nested.Bytes(secret.Unstructured)["tls.crt"])
	if block == nil {
		return nil
	}
	authority, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil
	}
	return []report.Expiry{{
		What: "the CA of the issuer self-signed-ca", At: authority.NotAfter,
		Hint: "put a new certificate and key in with `pilotlight secrets edit " + secret.GetNamespace() + "/self-signed-ca`",
	}}
}

// IsUsersOwn says that the repository has, in its own way, all that another add-on needs of this one.
func IsUsersOwn(t *tree.Tree) bool {
	return len(addon.Parts(t, name)) == 0 && Find(t) != nil && len(Issuers(t)) > 0
}

// Issuers lists the ClusterIssuers that git defines.
func Issuers(t *tree.Tree) []*tree.Object { return t.OfKind(Group, "ClusterIssuer") }

// Installation is what runs cert-manager.
type Installation struct {
	*tree.Object
	// secretsNamespace is where its ClusterIssuers find their Secrets.
	secretsNamespace string
}

// Find gives nil if git runs no cert-manager.
func Find(t *tree.Tree) *Installation {
	if release, found := t.FindRelease(name); found {
		values, _ := t.Values(release.Object) // The rules of `check` report values that are missing.
		return &Installation{release.Object, cmp.Or(nested.Text(values, "clusterResourceNamespace"), release.TargetNamespace)}
	}
	for _, deployment := range t.OfKind("apps", flux.Deployment) {
		if deployment.GetLabels()[flux.NameLabel] == name {
			return &Installation{deployment, deployment.GetNamespace()}
		}
	}
	for _, chart := range t.OfKind("helm.cattle.io", "HelmChart") {
		if path.Base(nested.Text(chart.Unstructured, "spec", "chart")) == name {
			return &Installation{chart, cmp.Or(nested.Text(chart.Unstructured, "spec", "targetNamespace"), chart.GetNamespace())}
		}
	}
	return nil
}

func fit(ctx context.Context, e *addon.Edit) (err error) {
	present := Find(e.Tree())
	if present == nil {
		e.Fact("secrets-namespace", name)
		err = refuseSecondOne(ctx, e.Cluster)
	} else {
		e.Fact("secrets-namespace", present.secretsNamespace)
	}
	if err != nil || e.Present {
		return err
	}
	if present != nil {
		e.Say(report.Info, "%s already runs cert-manager, so only the issuers are added; its chart and version stay", present.File)
		e.Needs["issuers"] = []*tree.Object{present.Object}
		e.Arrange = func(parts []manifests.Part) []manifests.Part {
			return sets.Where(parts, func(part manifests.Part) bool { return part.Folder != "app" })
		}
	}
	e.Values["ca-certificate"], e.Values["ca-key"], err = newAuthority(e.ClusterName(), time.Now())
	return err
}

// refuseSecondOne looks for one that git does not define. The two would fight over the CRDs.
func refuseSecondOne(ctx context.Context, cluster *kube.Client) error {
	deployments, err := cluster.List(ctx, "apps/v1", flux.Deployment, "")
	for _, deployment := range deployments {
		if deployment.GetLabels()[flux.NameLabel] == name && deployment.GetDeletionTimestamp() == nil {
			return report.Errorf(report.Refused, "the cluster runs a cert-manager that git does not define, in the namespace %s", deployment.GetNamespace()).
				WithHint("commit a HelmRelease for that one, so that a rebuild has it too, or uninstall it; then run the command again")
		}
	}
	return err
}

// newAuthority makes a self-signed CA for ten years, as PEM.
func newAuthority(cluster string, now time.Time) (certificate, key string, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", "", err
	}
	template := &x509.Certificate{
		// A common name has at most 64 characters.
		Subject: pkix.Name{CommonName: fmt.Sprintf("%.50s cluster CA", cluster)},
		// A Pi has no clock of its own, and may be behind.
		NotBefore:             now.AddDate(0, 0, -1),
		NotAfter:              now.AddDate(10, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	signed, signErr := x509.CreateCertificate(rand.Reader, template, template, &private.PublicKey, private)
	encoded, keyErr := x509.MarshalPKCS8PrivateKey(private)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded})), errors.Join(signErr, keyErr)
}
