package helm

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"helm.sh/helm/v3/pkg/chart"
)

// validate holds values against the schemas of a chart and its dependencies.
// Helm's own check would fetch any address or file that a schema refers to; here
// such a schema is passed over.
func validate(c *chart.Chart, values map[string]any) error {
	if schema := compile(c.Schema); schema != nil {
		if invalid, ok := errors.AsType[*jsonschema.ValidationError](schema.Validate(values)); ok {
			places := placesOf(invalid)
			slices.Sort(places)
			_, detail, _ := strings.Cut(invalid.Error(), "\n")
			return &Failure{
				Summary: "the schema of " + c.Name() + " refuses " + places[0],
				Detail:  oneLine(errors.New(detail)), Certain: true,
			}
		}
	}
	for _, dependency := range c.Dependencies() {
		if own, found := values[dependency.Name()].(map[string]any); found {
			if err := validate(dependency, own); err != nil {
				return err
			}
		}
	}
	return nil
}

func compile(text []byte) *jsonschema.Schema {
	const name = "file:///values.schema.json"
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil || compiler.AddResource(name, document) != nil {
		return nil
	}
	schema, _ := compiler.Compile(name) // It is nil on failure.
	return schema
}

func placesOf(invalid *jsonschema.ValidationError) []string {
	if len(invalid.Causes) == 0 {
		return []string{strings.Join(append([]string{"values"}, invalid.InstanceLocation...), ".")}
	}
	var places []string
	for _, cause := range invalid.Causes {
		places = append(places, placesOf(cause)...)
	}
	return places
}
