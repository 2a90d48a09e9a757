package addon

import (
	"regexp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
)

// Removal is an add-on on its way out. The add-on's Remove method reads the
// first half, and fills in the second.
type Removal struct {
	*pipeline.Snapshot
	// Objects are the add-on's, from git and then from the cluster. A run that
	// finishes an interrupted one finds them in the cluster alone.
	Objects []*unstructured.Unstructured
	// KeepAccount says to leave alone what the add-on has at an outside service.
	KeepAccount bool
	// AccountKey is a key for that service, if git does not hold one.
	AccountKey string

	// Mention matches the YAML of any other object that needs the add-on.
	Mention *regexp.Regexp
	// Account is carried out once git has the commit, before any object goes.
	Account plan.Plan
	// Settled is an API group whose finalizers have no work left after Account.
	Settled string
	// Remarks tell the user what stays, or what is left to do.
	Remarks []string
}

// Object finds one of the Objects, or gives nil. An empty name matches any.
func (r *Removal) Object(kind, name string) *unstructured.Unstructured {
	object, _ := sets.Find(r.Objects, func(o *unstructured.Unstructured) bool {
		return o.GetKind() == kind && (name == "" || o.GetName() == name)
	})
	return object
}

// MentionOf matches an object of an API group, and an annotation of that group, also among a chart's values.
func MentionOf(group string) *regexp.Regexp {
	prefix := regexp.QuoteMeta(group + "/")
	return regexp.MustCompile(`(?m)^[ -]*(apiVersion: ` + prefix + `|` + prefix + `[\w.-]+: )`)
}
