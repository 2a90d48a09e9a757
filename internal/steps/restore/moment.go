package restore

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// moment is the value of --at. The zero moment is now.
type moment struct {
	text string
	// id is the start of a snapshot's ID. Otherwise end is the first instant that is too late.
	id  string
	end time.Time
	// isDay says that no time of day was given.
	isDay bool
}

var snapshotID = regexp.MustCompile(`^[0-9a-f]{8,64}$`)

// parseMoment takes a time to the end of its last unit, so that a time which a
// list has rounded down finds its snapshot. One without a zone is local.
func parseMoment(text string) (moment, error) {
	m := moment{text: strings.TrimSpace(text)}
	if m.text == "" || snapshotID.MatchString(m.text) {
		m.id = m.text
		return m, nil
	}
	if day, err := time.ParseInLocation(time.DateOnly, m.text, time.Local); err == nil {
		m.end, m.isDay = day.AddDate(0, 0, 1), true
		return m, nil
	}
	for clock, unit := range map[string]time.Duration{"15:04": time.Minute, "15:04:05": time.Second} {
		for _, layout := range []string{"T" + clock, " " + clock} {
			for _, zone := range []string{"", "Z07:00", " MST"} {
				at, err := time.ParseInLocation(time.DateOnly+layout+zone, m.text, time.Local)
				// Go takes the name of a zone that it does not know for UTC.
				if err != nil || zone == " MST" && at.Location() != time.Local && at.Location() != time.UTC {
					continue
				}
				if m.end = at.Add(unit); at.Nanosecond() > 0 {
					m.end = at.Add(time.Nanosecond)
				}
				return m, nil
			}
		}
	}
	return m, report.Errorf(report.Usage, "--at %q is neither a time nor a snapshot's ID", text).
		WithHint(`write it as 2026-05-17, "2026-05-17 03:00" or 2026-05-17T03:00:00Z; %s`, seeList)
}

// String follows the word "snapshot" in a sentence.
func (m moment) String() string {
	switch {
	case m.id != "":
		return " " + m.id
	case m.text != "":
		return " from " + m.text + " or earlier"
	}
	return ""
}

// pick gives the last snapshot up to the moment. One that a restore took of what
// it replaced is picked only by its ID or a time of day.
func (m moment) pick(snapshots backup.Catalog) (backup.Snapshot, bool) {
	if m.text == "" {
		return snapshots.Latest()
	}
	for _, snapshot := range slices.Backward(snapshots) {
		if m.id != "" && strings.HasPrefix(snapshot.ID, m.id) || snapshot.Time.Before(m.end) && (!m.isDay || !snapshot.BeforeRestore) {
			return snapshot, true
		}
	}
	return backup.Snapshot{}, false
}
