// Package store reads where a cluster's backups are kept, from git or from the
// cluster itself.
package store

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// Addon is the name of the add-on that takes the backups.
const Addon = "backup"

// retiredPrefix and a number name the Secret of an earlier store.
const retiredPrefix = "backup-retired-"

// CronJob names the object that takes the backups.
var CronJob = report.Ref{Kind: "CronJob", Namespace: backup.Namespace, Name: backup.CronJob}

// Store is a restic repository, with its password and login.
type Store struct {
	// Name is that of the Secret, and Data are its values.
	Name string
	Data map[string][]byte
}

// String gives the address, which holds no login.
func (s Store) String() string { return string(s.Data[backup.RepositoryKey]) }

// Config is what the add-on says.
type Config struct {
	// Current is where backups go.
	Current Store
	// Retired are the earlier stores, newest first. Nothing is written to them.
	Retired                    []Store
	Namespace, Image, Schedule string
	// ClusterName is what its snapshots call the cluster.
	ClusterName string
	// Objects are those of the add-on's namespace. Only InGit sets them.
	Objects []*tree.Object

	lastRetired int
}

// All lists the current store, and then the retired ones.
func (c *Config) All() []Store { return append([]Store{c.Current}, c.Retired...) }

// Open gives what makes the Jobs for one of the stores.
func (c *Config) Open(s Store) backup.Store { return backup.Store{Image: c.Image, Values: s.Data} }

var secretKey = regexp.MustCompile(`PASSWORD|SECRET|KEY|TOKEN`)

// Conceal keeps the passwords and logins out of all later output, in case restic quotes one.
func (c *Config) Conceal(events report.Sink) {
	for _, each := range c.All() {
		each.Conceal(events)
	}
}

// Conceal does that for one store.
func (s Store) Conceal(events report.Sink) {
	for key, value := range s.Data {
		if secretKey.MatchString(key) {
			events.Conceal(string(value))
		}
	}
}

// NextRetired names the Secret that the current store is to have once it is retired.
func (c *Config) NextRetired() string { return retiredPrefix + strconv.Itoa(c.lastRetired+1) }

// IsNamed reports whether git names a backup. It needs no key.
func IsNamed(t *tree.Tree) bool {
	return t.Find("batch", CronJob.Kind, CronJob.Namespace, CronJob.Name) != nil || t.Find("", flux.Secret, backup.Namespace, backup.StoreSecret) != nil
}

// InGit gives nil if git names no backup. One that it names but that cannot be
// read is an error, since a rebuild would otherwise start with empty volumes.
func InGit(t *tree.Tree) (*Config, error) {
	if !IsNamed(t) {
		return nil, checkBuilds(t)
	}
	objects := sets.Where(t.Objects(), func(o *tree.Object) bool {
		return o.GetNamespace() == backup.Namespace || o.Is("", flux.Namespace) && o.GetName() == backup.Namespace
	})
	if sealed, found := sets.Find(objects, func(o *tree.Object) bool { return o.Sealed && isStore(o.Unstructured) }); found {
		return nil, report.Errorf(report.Refused, "no key at hand opens %s, which has the backup's password", sealed.File).
			WithHint("give the cluster's age key with --age-key-file")
	}
	config, found := read(tree.Unwrap(objects...))
	if !found {
		return nil, report.Errorf(report.Refused, "git has the backup add-on, but not its %s", report.SecretRef(backup.Namespace, backup.StoreSecret)).
			WithHint("that Secret has the only password of the backups: bring its file back from git's history")
	}
	config.Objects = objects
	return config, nil
}

func checkBuilds(t *tree.Tree) error {
	for _, k := range t.Kustomizations {
		for _, problem := range k.Problems {
			if problem.Kind.Blocks() && k.Definition.GetLabels()[manifests.AddonLabel] == Addon {
				return report.Errorf(report.Refused, "the add-on %s does not build", Addon).WithDetails(problem.File + ": " + problem.Message).
					WithHint("mend that first; `pilotlight check` lists every fault")
			}
		}
	}
	return nil
}

// InCluster reads what Flux has applied. It gives nil if the cluster has no backup.
func InCluster(ctx context.Context, cluster *kube.Client) (*Config, error) {
	objects, err := cluster.List(ctx, "v1", flux.Secret, backup.Namespace)
	if err != nil {
		return nil, err
	}
	cronJob, err := cluster.Get(ctx, "batch/v1", CronJob)
	if cronJob != nil {
		objects = append(objects, cronJob)
	}
	if config, found := read(objects); found {
		return config, err
	}
	return nil, err
}

// NotSetUp is the refusal of a command that needs a backup.
func NotSetUp() error {
	return report.Errorf(report.Refused, "this cluster has no backup").
		WithHint("set one up with `pilotlight add backup --repository URL`; if git has one, run `pilotlight up`")
}

func read(objects []*unstructured.Unstructured) (_ *Config, found bool) {
	config := &Config{Namespace: backup.Namespace, Image: backup.Image}
	for _, object := range objects {
		switch name := object.GetName(); {
		case kube.RefOf(object) == CronJob:
			config.Schedule = nested.Text(object, "spec", "schedule")
			container := nested.Map(object, "spec", "jobTemplate", "spec", "template", "spec", "containers", "0")
			named, _ := sets.Find(nested.Maps(container, "env"), func(variable map[string]any) bool { return variable["name"] == "CLUSTER_NAME" })
			config.Image, config.ClusterName = cmp.Or(nested.Text(container, "image"), config.Image), nested.Text(named, "value")
		case !isStore(object):
		case name == backup.StoreSecret:
			config.Current, found = Store{name, nested.Bytes(object)}, true
		default:
			config.Retired, config.lastRetired = append(config.Retired, Store{name, nested.Bytes(object)}), max(config.lastRetired, numberOf(name))
		}
	}
	slices.SortFunc(config.Retired, func(a, b Store) int { return numberOf(b.Name) - numberOf(a.Name) })
	// A store that was moved back to is listed once.
	retired := config.Retired
	config.Retired = nil
	for _, each := range retired {
		if !slices.ContainsFunc(config.All(), func(s Store) bool { return s.String() == each.String() }) {
			config.Retired = append(config.Retired, each)
		}
	}
	return config, found
}

func isStore(object *unstructured.Unstructured) bool {
	return object.GetKind() == flux.Secret && (object.GetName() == backup.StoreSecret || numberOf(object.GetName()) > 0)
}

// numberOf gives 0 for a name that is not a retired store's.
func numberOf(name string) int {
	digits, retired := strings.CutPrefix(name, retiredPrefix)
	if number, err := strconv.Atoi(digits); retired && err == nil {
		return number
	}
	return 0
}
