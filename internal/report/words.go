package report

import (
	"fmt"
	"time"
)

// Quantity counts things whose plural ends in s, as in "2 claims".
func Quantity(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Size words a number of bytes, as in "1.5 GiB".
func Size(bytes int64) string {
	size, unit := float64(bytes), ""
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if size >= 1024 {
			size, unit = size/1024, larger
		}
	}
	if unit == "" {
		return fmt.Sprintf("%d B", bytes)
	}
	return fmt.Sprintf("%.1f %s", size, unit)
}

// Stamp words a time in the user's zone, in a form that `backup restore --at` takes.
func Stamp(t time.Time) string { return t.Local().Format("2006-01-02 15:04 MST") }
