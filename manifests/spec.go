package manifests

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
