package nodes

import (
	"regexp"
	"slices"
	"strconv"
)

var versionParts = regexp.MustCompile(`^v(\d+)\.(\d+)\.(\d+)(?:-rc(\d+))?\+k3s(\d+)`)

// numbersOf gives what releases are ordered by. Semantic versions would ignore
// k3s's own revision. What is no release of k3s comes before all of them.
func numbersOf(version string) (numbers [5]int) {
	const candidate, final = 3, 1 << 20
	parts := versionParts.FindStringSubmatch(version)
	if parts == nil {
		return numbers
	}
	for i, part := range parts[1:] {
		numbers[i], _ = strconv.Atoi(part) // Only the candidate's may be missing.
	}
	if parts[1+candidate] == "" {
		numbers[candidate] = final
	}
	return numbers
}

func isOlder(version, than string) bool {
	a, b := numbersOf(version), numbersOf(than)
	return slices.Compare(a[:], b[:]) < 0
}

func minorOf(version string) int { return numbersOf(version)[1] }

// OldestOf picks among one or more versions.
func OldestOf(versions []string) string {
	return slices.MinFunc(versions, func(a, b string) int {
		first, second := numbersOf(a), numbersOf(b)
		return slices.Compare(first[:], second[:])
	})
}
