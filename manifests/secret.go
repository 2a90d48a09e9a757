package manifests

// Secret is a Kubernetes Secret with values in the clear. Encrypt what Render
// returns before it goes anywhere.
type Secret struct {
	Namespace string
	Name      string
	Values    map[string]string
}

// Render writes the Secret as YAML.
func (s Secret) Render() ([]byte, error) {
	type metadata struct {
		Name      string `yaml:"name"`
		Namespace string `yaml:"namespace"`
	}
	text, err := nested(0, struct {
		APIVersion string            `yaml:"apiVersion"`
		Kind       string            `yaml:"kind"`
		Metadata   metadata          `yaml:"metadata"`
		StringData map[string]string `yaml:"stringData"`
	}{"v1", "Secret", metadata{s.Name, s.Namespace}, s.Values})
	return []byte(text + "\n"), err
}
