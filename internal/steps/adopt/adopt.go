// Package adopt compares a living cluster with git, and commits the Secrets,
// ConfigMaps and Namespaces that a rebuild would lack. They go into a folder that
// Flux does not apply, so adopting changes no living object. Restore is the step
// of `up` that creates them again. Hosts that the user names go into the nodes file.
package adopt

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/base/spelling"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/doctor"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
)

// Adoption outlasts the attempts of one command.
type Adoption struct {
	// Gaps are what the latest attempt has found.
	Gaps []report.Gap

	// names are the Secrets or ConfigMaps to commit, as NAMESPACE/NAME. With none, all are.
	names []string
	// hosts are those that Visit has looked at, through dialer.
	hosts  []doctor.Node
	dialer *ssh.Dialer
	// onlyHosts says that no Flux in their cluster reads the repository yet.
	onlyHosts bool
}

// Parse quotes nothing in its error, since a value may have been typed in the wrong place.
func Parse(names []string) (*Adoption, error) {
	a := &Adoption{Gaps: []report.Gap{}, names: sets.Union(names)}
	for _, each := range names {
		namespace, name, _ := strings.Cut(each, "/")
		if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
			return a, report.BadUsage("a Secret or ConfigMap is not named as NAMESPACE/NAME", "write it as in vpn/auth; `pilotlight adopt --dry-run` lists them")
		}
	}
	return a, nil
}

// RunsFromRepository refuses a cluster in which nothing reads this repository.
// That is the wrong context, and its Secrets must not end up here. Hosts that the
// user has named are adopted all the same.
func (a *Adoption) RunsFromRepository() pipeline.Step {
	return pipeline.Guard(func(ctx context.Context, s *pipeline.Snapshot) error {
		reads, err := readsRepository(ctx, s)
		if a.onlyHosts = !reads; reads || err != nil || len(a.hosts) > 0 && len(a.names) == 0 {
			return err
		}
		return report.Errorf(report.Refused, "no Flux in the cluster of context %s reads %s", s.Cluster.Context(), s.URL).
			WithHint("choose another cluster with --context, or run `pilotlight up` first, which keeps what the cluster has")
	})
}

func readsRepository(ctx context.Context, s *pipeline.Snapshot) (bool, error) {
	if _, follows := s.Live.Follows(); follows || s.Live.Root != nil && !s.Tree().FollowsGit() {
		return true, nil // preflight.SameTarget compares them.
	}
	sources, err := s.Cluster.List(ctx, flux.SourceAPI, flux.GitRepository, "")
	return slices.ContainsFunc(sources, func(source *unstructured.Unstructured) bool { return s.URL.Is(flux.SourceURL(source)) }), err
}

// Step is one attempt. It saves a new age key only if something is encrypted to it.
func (a *Adoption) Step(key *agekey.Key) pipeline.Step {
	var encrypts bool
	return pipeline.Funcs{
		Edits: func(ctx context.Context, e pipeline.Editor) error {
			if a.Gaps = []report.Gap{}; len(a.hosts) > 0 {
				listed, err := listHosts(ctx, e, key, a.hosts)
				if a.Gaps, encrypts = append(a.Gaps, listed.gaps...), listed.encrypts; err != nil {
					return err
				}
			}
			if a.onlyHosts {
				e.Say(report.Info, "no Flux reads the repository yet, so only the nodes are adopted: run `pilotlight up`, and then `pilotlight adopt` for the rest")
				return nil
			}
			saved, err := a.saveObjects(ctx, e, key)
			encrypts = encrypts || saved
			return err
		},
		Plans: func(_ context.Context, s *pipeline.Snapshot) (changes plan.Plan, _ error) {
			if a.dialer != nil {
				changes = a.dialer.PlanHostKeys()
			}
			if encrypts {
				changes = append(changes, key.PlanFile(s)...)
			}
			return changes, nil
		},
	}
}

func (a *Adoption) saveObjects(ctx context.Context, e pipeline.Editor, key *agekey.Key) (encrypts bool, _ error) {
	own, keyErr := key.Get(e)
	if keyErr != nil { // The report is worth having without it.
		own = e.Live.Keys
	}
	found, err := takeSurvey(ctx, e.Snapshot, own)
	if err != nil {
		return false, err
	}
	if keyErr == nil {
		found.addCopiesToEncryptAgain(key.Backups())
	}
	chosen, err := a.choose(found)
	a.Gaps = append(a.Gaps, found.report()...)
	if err != nil || len(chosen) == 0 {
		return false, err
	}
	if encrypts = slices.ContainsFunc(chosen, func(g *gap) bool { return g.Kind != flux.Namespace }); encrypts && keyErr != nil {
		return true, keyErr
	}
	return encrypts, save(e, key, chosen)
}

// choose marks the gaps that this run closes. A named object brings its Namespace.
func (a *Adoption) choose(found *survey) ([]*gap, error) {
	var errs []error
	var namespaces []string
	for _, name := range a.names {
		errs = append(errs, found.addNamed(name))
	}
	for _, g := range found.gaps {
		if g.object != nil && slices.Contains(a.names, g.Namespace+"/"+g.Name) {
			g.State, namespaces = report.Chosen, append(namespaces, g.Namespace)
		}
	}
	for _, g := range found.gaps {
		if g.State == report.Adoptable && (len(a.names) == 0 || g.Kind == flux.Namespace && slices.Contains(namespaces, g.Name)) {
			g.State = report.Chosen
		}
	}
	return sets.Where(found.gaps, func(g *gap) bool { return g.State == report.Chosen }), errors.Join(errs...)
}

// addNamed refuses a name that the cluster lacks, or that only a controller's object has.
func (s *survey) addNamed(name string) error {
	var others []string
	var refusal error
	accepted := false
	for _, object := range slices.Concat(s.objects[flux.Secret], s.objects[configMap]) {
		ref, its := kube.RefOf(object), object.GetNamespace()+"/"+object.GetName()
		switch {
		case its != name:
			others = append(others, its)
		case s.find(ref) != nil, s.Tree().Counterpart(object) != nil, s.Tree().AdoptedCopy(ref) != nil:
			accepted = true
		case s.keySecrets[ref]:
			refusal = report.Errorf(report.Refused, "%s holds only the age key, which is the one thing that git cannot keep for you", ref).
				WithHint("save it with `pilotlight secrets export-key FILE`")
		case s.controllerOf(object) != "":
			refusal = report.Errorf(report.Refused, "%s belongs to %s, which makes it again", ref, s.controllerOf(object)).
				WithHint("leave it out, and make sure that git has the thing that makes it")
		default:
			s.addAdoptable(object, "named")
			accepted = true
		}
	}
	if accepted {
		return nil
	}
	if refusal != nil {
		return refusal
	}
	hint := "`pilotlight adopt --dry-run` lists what there is to adopt"
	if near := spelling.Nearest(name, others); near != "" {
		hint = "did you mean " + near + "?"
	}
	return report.Errorf(report.Refused, "the cluster has no Secret or ConfigMap %s", name).WithHint("%s", hint)
}
