package manifests

import (
	"bytes"
	"cmp"
	"path"
)

// AddonLabel marks the Flux Kustomizations of an add-on with its name, so that
// it is found wherever its files are moved to.
const AddonLabel = "pilotlight.sh/addon"

// SecretsLabel marks the Kustomization that brings a namespace for its Secrets.
const SecretsLabel = "pilotlight.sh/secrets"

// Addon says where an add-on's files go and how Flux reads them. Empty fields
// take the defaults.
type Addon struct {
	// Dir is the add-on's own folder, such as clusters/home/addons/netbird.
	Dir string
	// Namespace is Flux's. SourceKind and Source name the cluster's source there.
	Namespace, SourceKind, Source string
	// KeySecret holds the age key.
	KeySecret string
	// ServiceAccount is what kustomize-controller acts as; a multitenant Flux needs one.
	ServiceAccount string
	// FluxVersion decides which API versions are written.
	FluxVersion string
}

func (a Addon) withDefaults() Addon {
	a.Namespace = cmp.Or(a.Namespace, DefaultNamespace)
	a.SourceKind = cmp.Or(a.SourceKind, "GitRepository")
	a.Source = cmp.Or(a.Source, a.Namespace)
	a.KeySecret = cmp.Or(a.KeySecret, DefaultKeySecret)
	return a
}

// Part is a folder of an add-on, which one Flux Kustomization applies.
type Part struct {
	// Name is the Kustomization's.
	Name   string `yaml:"name"`
	Folder string `yaml:"folder"`
	// DependsOn names Kustomizations, as NAME or NAMESPACE/NAME.
	DependsOn []string `yaml:"-"`
	// Files have paths relative to Folder.
	Files []File `yaml:"-"`
	// NoWait keeps Flux from waiting for objects that only an outside server can
	// make ready: its outage, or a dead key, must not hold up a rebuild.
	NoWait bool `yaml:"noWait"`
	// Gate, if set, is what Flux waits for in place of the part's own objects.
	Gate *Gate `yaml:"-"`
	// Watch, if set, makes a part with no files that fails when this CronJob does,
	// so that Flux sends an alert. It needs Flux 2.5.
	Watch *Watch `yaml:"watch"`
}

// Watch names a CronJob.
type Watch struct{ Namespace, Name string }

// Gate is a workload, and the state that it has to reach. It needs Flux 2.5.
type Gate struct {
	Kind, Namespace, Name string
	// Current is a CEL expression about the workload.
	Current string
}

// Assemble lays out an add-on under Dir: a sync.yaml in which each part waits
// for the one before it, and each part's files with a kustomization.yaml.
func (a Addon) Assemble(name string, parts ...Part) ([]File, error) {
	a = a.withDefaults()
	var files []File
	var syncs [][]byte
	for i, part := range parts {
		// A watch would turn unready at each commit, while it waited for the others.
		if i > 0 && part.Watch == nil {
			part.DependsOn = append([]string{parts[i-1].Name}, part.DependsOn...)
		}
		sync, err := a.sync(name, part)
		if err != nil {
			return nil, err
		}
		syncs = append(syncs, sync)

		var names []string
		for _, file := range part.Files {
			names = append(names, file.Path)
			files = append(files, File{Path: path.Join(a.Dir, part.Folder, file.Path), Content: file.Content})
		}
		list, err := kustomization(path.Join(a.Dir, part.Folder), names)
		if err != nil {
			return nil, err
		}
		files = append(files, list)
	}
	list, err := kustomization(a.Dir, []string{"sync.yaml"})
	return append(files, list, File{Path: path.Join(a.Dir, "sync.yaml"), Content: bytes.Join(syncs, []byte("---\n"))}), err
}

func (a Addon) sync(addon string, part Part) ([]byte, error) {
	type dependency struct {
		Name      string `yaml:"name"`
		Namespace string `yaml:"namespace,omitempty"`
	}
	var dependencies []dependency
	for _, each := range part.DependsOn {
		namespace, name := path.Split(each)
		if namespace = path.Clean(namespace); namespace == "." || namespace == a.Namespace {
			namespace = ""
		}
		dependencies = append(dependencies, dependency{name, namespace})
	}
	template := "addons/sync.yaml"
	if part.Watch != nil {
		template = "addons/watch.yaml"
	}
	return render(template, struct {
		Addon
		Label, Name, Path string
		DependsOn         []dependency
		NoWait            bool
		Gate              *Gate
		Watch             *Watch
		Patches           []Patch
	}{a, addon, part.Name, "./" + path.Join(a.Dir, part.Folder), dependencies, part.NoWait, part.Gate, part.Watch, []Patch{keepData}})
}

func kustomization(dir string, resources []string) (File, error) {
	list, err := nested(0, map[string][]string{"resources": resources})
	return File{Path: path.Join(dir, "kustomization.yaml"), Content: []byte(EmptyKustomization + list + "\n")}, err
}
