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
