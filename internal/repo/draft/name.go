package draft

import (
	"crypto/sha256"
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/util/validation"
)

// reservedName matches what Windows takes for a device, whatever follows a dot.
var reservedName = regexp.MustCompile(`^(con|prn|aux|nul|com\d|lpt\d)(\.|$)`)

// FileName turns an object's name into one that git can check out on any system.
func FileName(name string) string {
	if reservedName.MatchString(name) {
		name = "_" + name
	}
	return Shortened(name)
}

// Shortened fits a name into a label's value, and keeps it apart from others.
func Shortened(name string) string {
	if len(name) <= validation.LabelValueMaxLength {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	suffix := fmt.Sprintf("-%x", sum[:4])
	return name[:validation.LabelValueMaxLength-len(suffix)] + suffix
}
