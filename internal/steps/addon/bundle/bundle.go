// Package bundle turns an operator's install bundle into what Flux can apply to
// today's Kubernetes. It converts removed APIs, leaves out what has no
// successor, sorts the rest into stages, and notes each change. It reads no
// network or cluster. Start at Parse, and go on with Source.Prepare.
package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	kindCRD       = "CustomResourceDefinition"
	kindNamespace = "Namespace"
)

// Object is an object of the bundle, and the line where its document starts.
type Object struct {
	*unstructured.Unstructured
	Line int
}

func (o *Object) String() string { return kube.RefOf(o.Unstructured).String() }

// Note tells of a change to the bundle. One with a Hint may need the user's hand.
type Note struct {
	Line       int
	Text, Hint string
}

// Target is what Prepare has to know of the cluster.
type Target struct {
	// Namespace takes the objects that name none. If it is empty, that is the
	// bundle's only namespace, or else Fallback.
	Namespace, Fallback string
	// Scope says whether the cluster has a kind, or will have it without the bundle.
	Scope func(schema.GroupVersionKind) (namespaced, known bool, err error)
	// HasNamespace says that a namespace is another's to define.
	HasNamespace func(name string) bool
}

// Bundle holds the objects in three stages, each of which needs the one before.
type Bundle struct {
	// Definitions are the namespaces and the CRDs.
	Definitions []*Object
	Workloads   []*Object
	// Resources are of the bundle's own kinds, and may need its webhooks.
	Resources []*Object
	Notes     []Note
}

// preparation is one run of Prepare.
type preparation struct {
	*Source
	Bundle
	target Target
	// ownKinds says, for each kind that the bundle defines, whether it is namespaced.
	ownKinds map[schema.GroupKind]bool
}

// Prepare fits a copy of the objects to the target.
func (s *Source) Prepare(target Target) (Bundle, error) {
	p := &preparation{Source: s, Bundle: Bundle{Notes: slices.Clone(s.notes)}, target: target, ownKinds: map[schema.GroupKind]bool{}}
	objects, err := p.modernize()
	if err != nil {
		return Bundle{}, err
	}
	if err := p.place(objects); err != nil {
		return Bundle{}, err
	}
	if objects, err = p.withoutRepeats(objects); err != nil {
		return Bundle{}, err
	}
	p.stage(objects)
	if len(p.Definitions)+len(p.Workloads) == 0 {
		return Bundle{}, report.Errorf(report.Refused, "nothing in %s is left to install", s.name).
			WithHint("it has only PodSecurityPolicies, and namespaces that the cluster has already")
	}
	slices.SortStableFunc(p.Notes, func(a, b Note) int { return cmp.Compare(a.Line, b.Line) })
	return p.Bundle, nil
}

func (p *preparation) note(o *Object, hint, format string, args ...any) {
	p.Notes = append(p.Notes, Note{Line: o.Line, Text: fmt.Sprintf(format, args...), Hint: hint})
}

func (p *preparation) modernize() (objects []*Object, err error) {
	for _, read := range p.objects {
		o := &Object{Unstructured: read.DeepCopy(), Line: read.Line}
		if kind := o.GroupVersionKind(); kind.Kind == "PodSecurityPolicy" && (kind.Group == "policy" || kind.Group == "extensions") {
			p.note(o, "Pod Security admission took their place: to confine the pods, label their namespace with pod-security.kubernetes.io/enforce",
				"left out %s, since Kubernetes 1.25 removed the kind", o)
			continue
		}
		err = errors.Join(err, p.convert(o))
		dropServerFields(o)
		p.noteLooseImages(o)
		if o.GetKind() == kindCRD {
			kind := schema.GroupKind{Group: nested.Text(o.Object, "spec", "group"), Kind: nested.Text(o.Object, "spec", "names", "kind")}
			p.ownKinds[kind] = nested.Text(o.Object, "spec", "scope") != "Cluster"
		}
		objects = append(objects, o)
	}
	return objects, err
}

// dropServerFields removes what an export or a generator leaves in an object.
func dropServerFields(o *Object) {
	delete(o.Object, "status")
	for _, field := range []string{"creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"} {
		delete(nested.Map(o.Object, "metadata"), field)
	}
	// On a Secret, this holds the values in the clear.
	delete(nested.Map(o.Object, "metadata", "annotations"), "kubectl.kubernetes.io/last-applied-configuration")
}

func (p *preparation) noteLooseImages(o *Object) {
	pod := nested.Map(o.Object, "spec", "template", "spec")
	for _, container := range slices.Concat(nested.Maps(pod, "initContainers"), nested.Maps(pod, "containers")) {
		image := nested.Text(container, "image")
		if name := image[strings.LastIndex(image, "/")+1:]; name != "" && (!strings.Contains(name, ":") || strings.HasSuffix(name, ":latest")) {
			p.note(o, "pin its tag in the bundle, or a rebuild may get another version", "%s runs the image %s, which is not pinned", o, image)
		}
	}
}

// place gives a namespace to exactly the objects whose kind has one.
func (p *preparation) place(objects []*Object) (err error) {
	var homeless []*Object
	named := map[string]bool{}
	for _, o := range objects {
		namespaced, known := p.ownKinds[o.GroupVersionKind().GroupKind()]
		if !known {
			var scopeErr error
			if namespaced, known, scopeErr = p.target.Scope(o.GroupVersionKind()); scopeErr != nil {
				return scopeErr
			}
		}
		switch {
		case !known:
			err = errors.Join(err, p.fault(report.Refused, o.Line, "neither the cluster nor the bundle has the kind %s of %s", o.GetKind(), o.GetAPIVersion()).
				WithHint("add the operator that defines it first, or take %s out of the bundle", o))
		case !namespaced:
			o.SetNamespace("")
			if o.GetKind() == kindNamespace {
				named[o.GetName()] = true
			}
		case o.GetNamespace() == "":
			homeless = append(homeless, o)
		default:
			named[o.GetNamespace()] = true
		}
	}
	home := cmp.Or(p.target.Namespace, p.target.Fallback)
	if p.target.Namespace == "" && len(named) == 1 {
		home = slices.Collect(maps.Keys(named))[0]
	}
	for _, o := range homeless {
		p.note(o, "", "put %s in the namespace %s, since it names none", o, home)
		o.SetNamespace(home)
	}
	return err
}

func (p *preparation) withoutRepeats(objects []*Object) (kept []*Object, err error) {
	first := map[string]*Object{}
	for _, o := range objects {
		id := o.GroupVersionKind().Group + " " + o.String()
		switch earlier := first[id]; {
		case earlier == nil:
			first[id], kept = o, append(kept, o)
		case reflect.DeepEqual(earlier.Object, o.Object):
			p.note(o, "", "left out a second copy of %s", o)
		default:
			err = errors.Join(err, p.fault(report.Usage, o.Line, "%s differs from its definition at line %d", o, earlier.Line).WithHint("keep one of the two"))
		}
	}
	return kept, err
}

func (p *preparation) stage(objects []*Object) {
	defined := map[string]bool{"": true}
	for _, o := range objects {
		_, own := p.ownKinds[o.GroupVersionKind().GroupKind()]
		switch {
		case own:
			p.Resources = append(p.Resources, o)
		case o.GetKind() == kindCRD:
			p.Definitions = append(p.Definitions, o)
		case o.GetKind() != kindNamespace:
			p.Workloads = append(p.Workloads, o)
		case p.target.HasNamespace(o.GetName()):
			p.note(o, "", "left out %s, which is not this add-on's to define", o)
		default:
			defined[o.GetName()], p.Definitions = true, append(p.Definitions, o)
		}
	}
	for _, o := range objects {
		if name := o.GetNamespace(); !defined[name] && !p.target.HasNamespace(name) {
			defined[name], p.Definitions = true, append(p.Definitions, newNamespace(name, o.Line))
			p.note(o, "", "added the Namespace %s, which the bundle uses but does not define", name)
		}
	}
}

// newNamespace is not pruned with the add-on, since others may live there too.
func newNamespace(name string, line int) *Object {
	namespace := kube.Stub("v1", report.Ref{Kind: flux.Namespace, Name: name})
	namespace.SetAnnotations(map[string]string{flux.KustomizeGroup + "/prune": "disabled"})
	return &Object{Line: line, Unstructured: namespace}
}
