package backup

import (
	"errors"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// LongestGap reads a schedule as Kubernetes does, and gives the longest time
// between two of its runs. That needs no knowledge of the cluster's time zone.
func LongestGap(schedule string) (longest time.Duration, _ error) {
	if strings.Contains(schedule, "TZ") {
		return 0, errors.New("a schedule takes no time zone, and goes by that of the server")
	}
	parsed, err := cron.ParseStandard(schedule)
	if err != nil {
		return 0, err
	}
	// That is over a year of hourly runs, or a week of runs in every minute.
	const mostRuns = 11000
	first := parsed.Next(time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC))
	if first.IsZero() {
		return 0, errors.New("no such day ever comes")
	}
	for run, n := first, 0; n < mostRuns && !run.IsZero() && !run.After(first.AddDate(1, 0, 0)); n++ {
		next := parsed.Next(run)
		longest, run = max(longest, next.Sub(run)), next
	}
	return longest, nil
}
