// Package envfile reads files of KEY=value lines. Start at Parse.
package envfile

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Parse takes each value as it stands after the first "=", as kubectl does, so
// quotes are part of it. quoted lists the keys for which that may be a surprise.
// Blank lines, comment lines and a leading "export" are passed over. Errors
// never quote the file.
func Parse(text string) (values map[string][]byte, quoted []string, err error) {
	values = map[string][]byte{}
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimLeft(strings.TrimSuffix(line, "\r"), " \t")
		if line == "" || line[0] == '#' {
			continue
		}
		key, value, found := strings.Cut(strings.TrimPrefix(line, "export "), "=")
		switch _, repeated := values[key]; {
		case !found || len(validation.IsConfigMapKey(key)) > 0:
			return nil, nil, fmt.Errorf("line %d is neither KEY=value nor a # comment", i+1)
		case repeated:
			return nil, nil, fmt.Errorf("line %d sets a key for the second time", i+1)
		case strings.HasPrefix(value, `"`), strings.HasPrefix(value, `'`):
			quoted = append(quoted, key)
		}
		values[key] = append([]byte{}, value...)
	}
	return values, quoted, nil
}
