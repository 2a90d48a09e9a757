package report

import (
	"slices"
	"strings"
)

// BadUsage is the Error for wrong usage, with the next step.
func BadUsage(fault, hint string) error { return Errorf(Usage, "%s", fault).WithHint("%s", hint) }

// OneOf refuses a flag's value unless it is empty or allowed.
func OneOf(flag, value string, allowed ...string) error {
	if value == "" || slices.Contains(allowed, value) {
		return nil
	}
	return Errorf(Usage, "%s cannot be %q", flag, value).WithHint("choose among %s", strings.Join(allowed, ", "))
}
