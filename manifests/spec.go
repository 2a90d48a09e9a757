package manifests

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	yaml "go.yaml.in/yaml/v3"
)

// InstanceSpec is the spec of a FluxInstance. What is empty is not written.
type InstanceSpec struct {
	Distribution     Distribution   `yaml:"distribution,omitempty"`
	Components       []string       `yaml:"components,omitempty"`
	Cluster          Cluster        `yaml:"cluster,omitempty"`
	CommonMetadata   CommonMetadata `yaml:"commonMetadata,omitempty"`
	Storage          Storage        `yaml:"storage,omitempty"`
	Sharding         Sharding       `yaml:"sharding,omitempty"`
	Wait             *bool          `yaml:"wait,omitempty"`
	MigrateResources *bool          `yaml:"migrateResources,omitempty"`
	Sync             Sync           `yaml:"sync,omitempty"`
	Kustomize        Kustomize      `yaml:"kustomize,omitempty"`
}

// Distribution says which Flux is installed, and from where.
type Distribution struct {
	Version            string `yaml:"version,omitempty"`
	Registry           string `yaml:"registry,omitempty"`
	Variant            string `yaml:"variant,omitempty"`
	ImagePullSecret    string `yaml:"imagePullSecret,omitempty"`
	Artifact           string `yaml:"artifact,omitempty"`
	ArtifactPullSecret string `yaml:"artifactPullSecret,omitempty"`
}

// Cluster fits the controllers to the cluster.
type Cluster struct {
	Type                                  string `yaml:"type,omitempty"`
	Size                                  string `yaml:"size,omitempty"`
	Domain                                string `yaml:"domain,omitempty"`
	NetworkPolicy                         *bool  `yaml:"networkPolicy,omitempty"`
	Multitenant                           *bool  `yaml:"multitenant,omitempty"`
	MultitenantWorkloadIdentity           *bool  `yaml:"multitenantWorkloadIdentity,omitempty"`
	ObjectLevelWorkloadIdentity           *bool  `yaml:"objectLevelWorkloadIdentity,omitempty"`
	TenantDefaultServiceAccount           string `yaml:"tenantDefaultServiceAccount,omitempty"`
	TenantDefaultDecryptionServiceAccount string `yaml:"tenantDefaultDecryptionServiceAccount,omitempty"`
	TenantDefaultKubeConfigServiceAccount string `yaml:"tenantDefaultKubeConfigServiceAccount,omitempty"`
}

// CommonMetadata goes onto every object of Flux.
type CommonMetadata struct {
	Labels      map[string]string `yaml:"labels,omitempty"`
	Annotations map[string]string `yaml:"annotations,omitempty"`
}

// Storage gives source-controller a persistent volume.
type Storage struct {
	Class string `yaml:"class,omitempty"`
	Size  string `yaml:"size,omitempty"`
}

// Sharding splits the controllers' work by a label.
type Sharding struct {
	Key     string   `yaml:"key,omitempty"`
	Shards  []string `yaml:"shards,omitempty"`
	Storage string   `yaml:"storage,omitempty"`
}

// Sync is the source and path that the cluster follows.
type Sync struct {
	Name       string `yaml:"name,omitempty"`
	Kind       string `yaml:"kind,omitempty"`
	Provider   string `yaml:"provider,omitempty"`
	URL        string `yaml:"url,omitempty"`
	Ref        string `yaml:"ref,omitempty"`
	Path       string `yaml:"path,omitempty"`
	Interval   string `yaml:"interval,omitempty"`
	PullSecret string `yaml:"pullSecret,omitempty"`
}

// Kustomize holds patches on the controllers and the sync objects.
type Kustomize struct {
	Patches []Patch `yaml:"patches,omitempty"`
}

// Patch is a strategic merge or JSON patch, as in a kustomization.yaml.
type Patch struct {
	Target *PatchTarget `yaml:"target,omitempty"`
	Patch  string       `yaml:"patch"`
}

// PatchTarget selects the objects to patch.
type PatchTarget struct {
	Group              string `yaml:"group,omitempty"`
	Version            string `yaml:"version,omitempty"`
	Kind               string `yaml:"kind,omitempty"`
	Namespace          string `yaml:"namespace,omitempty"`
	Name               string `yaml:"name,omitempty"`
	LabelSelector      string `yaml:"labelSelector,omitempty"`
	AnnotationSelector string `yaml:"annotationSelector,omitempty"`
}

// maxValuesSize is far above any real values file, and below what the API
// server stores in one object.
const maxValuesSize = 1 << 20

// ParseInstanceValues reads a values file of the flux-instance chart. Fields
// that the file leaves out stay empty: the chart's defaults do not apply.
func ParseInstanceValues(data []byte) (Instance, error) {
	if len(data) > maxValuesSize {
		return Instance{}, errors.New("the file is larger than 1 MiB")
	}
	var values struct {
		Instance          InstanceSpec      `yaml:"instance"`
		CommonLabels      map[string]string `yaml:"commonLabels"`
		CommonAnnotations map[string]string `yaml:"commonAnnotations"`
		// These shape the chart's own objects, which pilotlight does not write.
		Healthcheck      yaml.Node `yaml:"healthcheck"`
		NameOverride     string    `yaml:"nameOverride"`
		FullnameOverride string    `yaml:"fullnameOverride"`
	}
	if err := decodeStrictly(data, &values); err != nil {
		return Instance{}, err
	}
	// The chart ignores these until they are complete; the API would not.
	spec := values.Instance
	if len(spec.Sharding.Shards) == 0 {
		spec.Sharding = Sharding{}
	}
	if spec.Storage.Size == "" {
		spec.Storage = Storage{}
	}
	return Instance{Labels: values.CommonLabels, Annotations: values.CommonAnnotations, Spec: spec}, nil
}

// ParseInstanceSpec reads the spec of a FluxInstance, from YAML or JSON. On an
// unknown field it returns the known ones beside the error.
func ParseInstanceSpec(data []byte) (InstanceSpec, error) {
	var spec InstanceSpec
	err := decodeStrictly(data, &spec)
	return spec, err
}

var (
	unknownField = regexp.MustCompile(`field (\S+) not found in type .*`)
	wrongType    = regexp.MustCompile(`cannot unmarshal !!(\w+).*`)
)

func decodeStrictly(data []byte, into any) error {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	err := decoder.Decode(into)
	if typed, ok := errors.AsType[*yaml.TypeError](err); ok {
		// The decoder speaks of Go types and quotes values, which may be secret.
		text := strings.Join(typed.Errors, "\n")
		text = unknownField.ReplaceAllString(text, `unknown field "$1"`)
		text = wrongType.ReplaceAllString(text, "a value of type $1 does not belong here")
		return errors.New(strings.ReplaceAll(text, "\n", "; "))
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("not YAML: %s", strings.TrimPrefix(err.Error(), "yaml: "))
	}
	for {
		var more any
		if err := decoder.Decode(&more); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil || more != nil {
			return errors.New("the file holds more than one YAML document")
		}
	}
}
