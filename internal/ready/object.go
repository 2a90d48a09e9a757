package ready

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// object is the little that is kept of a Kubernetes object. It is not changed
// once it has been parsed.
type object struct {
	ref     report.Ref
	created time.Time
	// owner applied the object or, for a Pod or Event, is its workload or subject.
	owner report.Ref
	// derived says that a controller or a Helm hook made it, whatever labels it has copied.
	derived bool
	// optional is the reason for which it, or the workloads below it, may be down.
	optional string

	state state
	// reason and message are the Ready condition's, and since is its last change.
	reason, message string
	since           time.Time
	suspended       bool
	// held is the reason for which a rehearsal has suspended it.
	held string
	// claimed is set once the controller has added its finalizer.
	claimed bool
	// requested is the latest request to reconcile, and handled the latest answered.
	requested, handled string

	source    report.Ref
	ownsChart bool // source is the HelmChart made from this HelmRelease
	dependsOn []report.Ref
	secrets   []report.Ref
	// inputs hold its variables or Helm values, which were last read no earlier than inputsRead.
	inputs     []report.Ref
	inputsRead time.Time
	// askedAt is when any run of pilotlight last made a request.
	askedAt time.Time
	// changed is when the data of a Secret or ConfigMap was last written.
	changed time.Time
	// claims are the PersistentVolumeClaims in the inventory.
	claims []report.Ref
	// inventory and checks hold only the kinds that are read, in this cluster.
	inventory    []report.Ref
	hasInventory bool
	checks       []report.Ref
	// bystanders are the checks and dependencies of kinds that are not read.
	bystanders []report.Ref
	// waits says that it checks the health of all that it applies.
	waits bool
	// checking is set while health checks run, and after they have failed.
	checking bool
	// checksOldSpec says that the running checks began before its last change.
	checksOldSpec bool
	// revision is that of a source's artifact, and built the revision of its
	// own source that the object last used.
	revision, built string
	// attempted is the revision that a Kustomization last began to apply.
	attempted string
	// folder is the path that a Kustomization applies.
	folder string
	// watchesJobs says that its health checks name CronJobs alone.
	watchesJobs bool
	// origin is the address and ref that a GitRepository follows.
	origin string
	// sync is the root Kustomization of a FluxInstance.
	sync report.Ref

	// partOfFlux marks the Deployment of a controller.
	partOfFlux bool
	// short is set on a workload that has fewer Pods than it wants.
	short bool
	// wanted counts a workload's Pods, and outdated those that have yet to be replaced.
	wanted, outdated int64
	// trouble keeps a Pod or workload from running.
	trouble *failure
	// overdue is Kubernetes's own verdict, for when no Pod gives a better reason.
	overdue *failure
	// node is where a Pod runs, and steadyAt when it will have run long enough to be believed.
	node     report.Ref
	steadyAt time.Time
}

// state is what an object says about its current generation.
type state int

const (
	unseen state = iota // by its controller
	working
	succeeded
	failed
	stalled // failed, and will not be tried again
)

// cluster is a copy of the objects that were read, by kind. A kind that could
// not be read has no entry.
type cluster map[string]map[report.Ref]*object

func (c cluster) get(ref report.Ref) *object { return c[ref.Kind][ref] }

// lacks reports whether ref is known not to exist.
func (c cluster) lacks(ref report.Ref) bool {
	objects, read := c[ref.Kind]
	return read && objects[ref] == nil
}

func (c cluster) serves(k *kind) bool {
	return c.get(report.Ref{Kind: kindCRD, Name: k.crd()}) != nil
}

func (c cluster) hasFlux() bool {
	return len(c[kindInstance]) > 0 || c.serves(kindOf(kindGit))
}

// defines reports whether a CRD for the kind exists. Only the names of CRDs
// are at hand, and a plural may change the kind's last letter.
func (c cluster) defines(group, kind string) bool {
	stem := strings.ToLower(kind[:len(kind)-1])
	for crd := range c[kindCRD] {
		plural, crdGroup, _ := strings.Cut(crd.Name, ".")
		if crdGroup == group && strings.HasPrefix(plural, stem) && len(plural) <= len(stem)+len("ies") {
			return true
		}
	}
	return false
}

// sorted returns the objects of a kind in a steady order.
func (c cluster) sorted(kind string) []*object {
	return slices.SortedFunc(maps.Values(c[kind]), func(a, b *object) int { return compareRefs(a.ref, b.ref) })
}

func compareRefs(a, b report.Ref) int {
	if a.Kind != b.Kind {
		return rank(a.Kind) - rank(b.Kind)
	}
	return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
}

// digest is the commit or digest in a revision such as "main@sha1:6ee3bb7".
func digest(revision string) string { return revision[strings.LastIndex(revision, ":")+1:] }

// sameRevision also allows for the ways in which a chart's version is spelt.
func sameRevision(a, b string) bool {
	plain := func(s string) string { return strings.ReplaceAll(strings.TrimPrefix(digest(s), "v"), "_", "+") }
	return plain(a) == plain(b)
}

// brief shortens a commit or digest as git does.
func brief(revision string) string {
	const sha1Length = 40
	if d := digest(revision); len(d) >= sha1Length {
		return d[:7]
	}
	return revision
}
