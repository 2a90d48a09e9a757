package manifests

import (
	"bytes"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
)

// Recipe is a built-in add-on, as its addon.yaml describes it.
type Recipe struct {
	Name        string `yaml:"-" json:"name"`
	Description string `yaml:"description" json:"description"`
	// DependsOn names the add-ons that come first.
	DependsOn []string `yaml:"dependsOn" json:"dependsOn"`
	// Extensions match the names of the add-ons that are removed together with this one.
	Extensions []string `yaml:"extensions" json:"-"`
	// Help and Example are for the command line.
	Help    string   `yaml:"help" json:"-"`
	Example string   `yaml:"example" json:"-"`
	Options []Option `yaml:"options" json:"-"`
	Parts   []Part   `yaml:"parts" json:"-"`

	files fs.FS
}

// Option is a setting of an add-on. One with a Usage is a flag of the same name.
type Option struct {
	Name    string `yaml:"name"`
	Usage   string `yaml:"usage"`
	Type    string `yaml:"type"`
	Default string `yaml:"default"`
	// Required options have no default. Needs names those that this one is no use without.
	Required bool     `yaml:"required"`
	Needs    []string `yaml:"needs"`
	// Choices are the values that the type "choice" allows.
	Choices []string `yaml:"choices"`
	// Variable may hold an option of the type "secret", whose flag is NAME-file.
	Variable string `yaml:"variable"`
	// At is where git keeps the value: a kind, a name, and then the path of a
	// field, in which name=X picks an item of a list. Without it, git keeps none.
	At []string `yaml:"at"`
	// Prefix stands before the value in that field.
	Prefix string `yaml:"prefix"`
}

// IsSecret reports whether the value is to stay out of flags and output.
func (o Option) IsSecret() bool { return o.Type == "secret" || o.Type == "file" }

// Flag names the option on the command line, where a secret is given by its file.
func (o Option) Flag() string {
	if o.IsSecret() {
		return o.Name + "-file"
	}
	return o.Name
}

// MustLoadRecipe reads the embedded files of an add-on: addon.yaml, and a folder
// of templates for each part. It panics if addon.yaml is faulty.
func MustLoadRecipe(name string, files fs.FS) Recipe {
	recipe := Recipe{Name: name, DependsOn: []string{}, files: files}
	data, err := fs.ReadFile(files, "addon.yaml")
	if err == nil {
		err = decodeStrictly(data, &recipe)
	}
	if err != nil {
		panic(fmt.Sprintf("addon.yaml of %s: %v", name, err))
	}
	return recipe
}

// Render fills in the templates of each part, for Addon.Assemble. They read
// values, by option name, with `.Get`. A file that comes out blank is left out,
// and one named *.sops.yaml is in the clear: the caller encrypts it.
func (r Recipe) Render(addon Addon, values map[string]string) ([]Part, error) {
	data := recipeData{Addon: addon.withDefaults(), options: r.Options, values: values}
	parts := slices.DeleteFunc(slices.Clone(r.Parts), func(p Part) bool { return p.Watch != nil && versions.FluxBefore(addon.FluxVersion, "2.5.0") })
	for i := range parts {
		if parts[i].Watch != nil {
			continue
		}
		files, err := renderFolder(r.files, parts[i].Folder, data)
		if err != nil {
			return nil, err
		}
		parts[i].Files = withoutBlanks(files)
	}
	return parts, nil
}

func withoutBlanks(files []File) (kept []File) {
	for _, file := range files {
		if content := bytes.TrimSpace(file.Content); len(content) > 0 {
			kept = append(kept, File{Path: file.Path, Content: append(content, '\n')})
		}
	}
	return kept
}

// recipeData is what an add-on's templates see.
type recipeData struct {
	Addon
	options []Option
	values  map[string]string
}

func (d recipeData) Get(option string) string { return d.values[option] }

// Arguments gives those of the named options that have a value, each after its prefix.
func (d recipeData) Arguments(names ...string) string {
	var words []string
	for _, option := range d.options {
		if value := d.values[option.Name]; value != "" && slices.Contains(names, option.Name) {
			words = append(words, option.Prefix+value)
		}
	}
	return strings.Join(words, " ")
}

func (d recipeData) OCIRepositoryAPI() string { return ociRepositoryAPI(d.FluxVersion) }

// ReleaseNamespace is where the HelmRelease for a namespace goes. Under
// multitenancy, only Flux's has an account that may install cluster-wide objects.
func (d recipeData) ReleaseNamespace(target string) string {
	if d.ServiceAccount != "" {
		return d.Namespace
	}
	return target
}
