package backup

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

// Kind is what a snapshot holds.
type Kind string

// A run takes one snapshot of the Secrets, and one of each volume.
const (
	Volume  Kind = "volume"
	Secrets Kind = "secrets"
)

// Snapshot is one of restic's snapshots, with what its tags say.
type Snapshot struct {
	ID   string
	Time time.Time
	Kind Kind
	// Good says that it is complete and of one instant, or that its claim asked for a Live one.
	Good, Live bool
	// BeforeRestore says that it holds what a restore then replaced.
	BeforeRestore bool

	// Cluster is the UID of the namespace kube-system, which was created at ClusterBorn.
	Cluster, ClusterName string
	ClusterBorn          time.Time
	Run                  string

	Namespace, Claim, ClaimUID, VolumeUID string
	// RestoredFrom is the snapshot that the claim was once filled from.
	RestoredFrom string
	// Files counts regular files, or Secrets. Bytes is their size, and Room what they took on the disk.
	Files       int
	Bytes, Room int64
	// Base is set if this holds only what changed while that snapshot was taken.
	Base string
	// Has and LeftAlone are on a run's Secrets. They name the claims that the cluster
	// had, as NAMESPACE/NAME: those that were owed a snapshot, and those that wanted none.
	Has, LeftAlone []string `json:"-"`
}

type resticSnapshot struct {
	ID       string    `json:"id"`
	Time     time.Time `json:"time"`
	Hostname string    `json:"hostname"`
	Tags     []string  `json:"tags"`
}

// parse reads a tag that is missing or malformed as its zero value.
func (r resticSnapshot) parse() Snapshot {
	tags, repeated := map[string]string{}, map[string][]string{}
	for _, tag := range r.Tags {
		name, value, _ := strings.Cut(tag, "=")
		tags[name], repeated[name] = value, append(repeated[name], value)
	}
	s := Snapshot{
		ID: r.ID, Time: r.Time, Kind: Kind(tags["kind"]), ClusterName: r.Hostname, Cluster: tags["cluster"], Run: tags["run"],
		Good: slices.Contains(r.Tags, "good"), Live: slices.Contains(r.Tags, "live"), BeforeRestore: slices.Contains(r.Tags, "before-restore"),
		ClaimUID: tags["claim-uid"], VolumeUID: tags["volume-uid"], RestoredFrom: tags["restored-from"], Base: tags["base"],
		Has: repeated["has"], LeftAlone: repeated["left-alone"],
	}
	s.Namespace, s.Claim, _ = strings.Cut(tags["claim"], "/")
	s.ClusterBorn, _ = time.Parse(time.RFC3339, tags["born"])
	s.Files, _ = strconv.Atoi(tags["files"])
	s.Bytes, _ = strconv.ParseInt(tags["bytes"], 10, 64)
	s.Room, _ = strconv.ParseInt(tags["room"], 10, 64)
	return s
}

// Catalog is pilotlight's snapshots in a store, oldest first.
type Catalog []Snapshot

func catalogIn(lines []string) (catalog Catalog) {
	for _, e := range entriesIn(lines) {
		if e.Snapshot != nil {
			catalog = append(catalog, e.Snapshot.parse())
		}
	}
	ids := sets.Map(catalog, func(s Snapshot) string { return s.ID })
	for i, s := range catalog {
		// Somebody may have forgotten a base with restic.
		catalog[i].Good = s.Good && (s.Base == "" || slices.Contains(ids, s.Base))
	}
	slices.SortStableFunc(catalog, func(a, b Snapshot) int { return a.Time.Compare(b.Time) })
	return catalog
}

func (c Catalog) where(wanted func(Snapshot) bool) Catalog { return sets.Where(c, wanted) }

// Claims lists those that have a good snapshot, by name.
func (c Catalog) Claims() (claims []types.NamespacedName) {
	for _, s := range c {
		if s.Good && s.Kind == Volume {
			claims = append(claims, types.NamespacedName{Namespace: s.Namespace, Name: s.Claim})
		}
	}
	slices.SortFunc(claims, func(a, b types.NamespacedName) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return slices.Compact(claims)
}

// Of keeps the good snapshots of all the claims that have had this name.
func (c Catalog) Of(namespace, claim string) Catalog {
	return c.where(func(s Snapshot) bool {
		return s.Good && s.Kind == Volume && s.Namespace == namespace && s.Claim == claim
	})
}

// Until keeps those that were taken no later than a time.
func (c Catalog) Until(t time.Time) Catalog {
	return c.where(func(s Snapshot) bool { return !s.Time.After(t) })
}

// From keeps those of one cluster, by its UID.
func (c Catalog) From(cluster string) Catalog {
	return c.where(func(s Snapshot) bool { return s.Cluster == cluster })
}

// Latest gives the last good snapshot that a run has taken.
func (c Catalog) Latest() (Snapshot, bool) {
	for _, s := range slices.Backward(c) {
		if s.Good && !s.BeforeRestore {
			return s, true
		}
	}
	return Snapshot{}, false
}

// SecretsOf gives the Secrets that were saved in the same run as a volume.
func (c Catalog) SecretsOf(volume Snapshot) (Snapshot, bool) {
	return c.From(volume.Cluster).where(func(s Snapshot) bool { return s.Run == volume.Run }).LatestSecrets()
}

// LatestSecrets gives the last snapshot of Secrets.
func (c Catalog) LatestSecrets() (Snapshot, bool) {
	return c.where(func(s Snapshot) bool { return s.Kind == Secrets }).Latest()
}

// Passed finds data that a snapshot's claim never had: the last snapshot of an earlier
// claim of that name, if this one started empty, as after `up --no-restore`.
func (c Catalog) Passed(later Snapshot) (Snapshot, bool) {
	if later.RestoredFrom != "" {
		return Snapshot{}, false
	}
	return c.Of(later.Namespace, later.Claim).Until(later.Time).where(func(s Snapshot) bool {
		return s.ClaimUID != later.ClaimUID || s.VolumeUID != later.VolumeUID
	}).Latest()
}

// Cluster is one that has written to a store. A rebuilt cluster has a new UID.
type Cluster struct {
	UID, Name string
	// Last is the time of its last good snapshot.
	Born, Last time.Time
}

// Clusters lists them, starting with the one that wrote last.
func (c Catalog) Clusters() (clusters []Cluster) {
	for _, s := range slices.Backward(c) {
		if s.Good && !s.BeforeRestore && !slices.ContainsFunc(clusters, func(known Cluster) bool { return known.UID == s.Cluster }) {
			clusters = append(clusters, Cluster{UID: s.Cluster, Name: s.ClusterName, Born: s.ClusterBorn, Last: s.Time})
		}
	}
	return clusters
}

// Rivals lists the cluster that wrote last and those that have written in its
// lifetime. It is empty if each cluster came after the one before.
func (c Catalog) Rivals() []Cluster {
	clusters := c.Clusters()
	rivals := sets.Where(clusters, func(other Cluster) bool { return other == clusters[0] || other.Last.After(clusters[0].Born) })
	if len(rivals) < 2 {
		return nil
	}
	return rivals
}
