//go:build lab

package backup

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

var newYear = time.Date(2027, 1, 1, 3, 0, 0, 0, time.UTC)

// taken is a snapshot of this cluster's claim, unless its tags say otherwise.
func taken(id string, days float64, tags string) resticSnapshot {
	return resticSnapshot{
		ID: id, Time: newYear.Add(time.Duration(days * float64(24*time.Hour))),
		Tags: strings.Fields("kind=volume cluster=this claim-uid=u volume-uid=v run=" + id + " " + tags),
	}
}

func TestRetention(t *testing.T) {
	// 5 to 13 January. The first two, a Tuesday and a Wednesday, are to go.
	var days []resticSnapshot
	for day := 4; day <= 12; day++ {
		days = append(days, taken(fmt.Sprint("day-", day+1), float64(day), "good"))
	}
	for name, c := range map[string]struct {
		others []resticSnapshot
		forget string
	}{
		"seven days":                    {},
		"earlier on the last day":       {others: []resticSnapshot{taken("a", 11.9, "good")}},
		"earlier on another day":        {others: []resticSnapshot{taken("a", 9.9, "good")}, forget: "a"},
		"another cluster's":             {others: []resticSnapshot{taken("a", 4, "cluster=other"), taken("b", 4.1, "cluster=other good")}},
		"an earlier claim's":            {others: []resticSnapshot{taken("a", 4, "claim-uid=old good")}},
		"an earlier volume's":           {others: []resticSnapshot{taken("a", 4, "volume-uid=old good")}},
		"those of an emptied volume":    {others: []resticSnapshot{taken("a", 9.9, "emptied=1 good")}},
		"a live one that is superseded": {others: []resticSnapshot{taken("a", 11.99, "")}, forget: "a"},
		"live ones are no good ones": {
			others: []resticSnapshot{taken("a", -900, "claim-uid=busy good"), taken("b", 11, "claim-uid=busy"), taken("c", 12, "claim-uid=busy")},
			forget: "b",
		},
		"a base stays with its snapshot": {
			others: []resticSnapshot{taken("a", 11.9, ""), taken("b", 11.91, "good base=a"), taken("c", 9.9, ""), taken("d", 9.91, "good base=c")},
			forget: "c d",
		},
		"one without its base ages out no other": {others: []resticSnapshot{taken("a", 9.1, "good base=gone")}, forget: "a"},
		"the Secrets stay with a vanished claim": {
			others: []resticSnapshot{
				taken("a", 4, "claim-uid=old good"), taken("b", 4, "kind=secrets good run=a"),
				taken("c", 4.1, "kind=secrets good"), taken("d", 4.2, "kind=secrets good"),
			},
			forget: "c",
		},
		"what restores replaced": {
			others: []resticSnapshot{taken("a", -40, "good before-restore"), taken("b", 4, "good before-restore"), taken("c", 4.1, "good before-restore")},
			forget: "a",
		},
		"this run's, if the clock is behind": {others: []resticSnapshot{taken("a", 3.9, "good run=now")}},
		"a kind of a later release":          {others: []resticSnapshot{taken("a", 1, "kind=etcd"), taken("b", 2, "kind=etcd")}},
	} {
		got := jq[[]string](t, []any{slices.Concat(days, c.others)},
			fmt.Sprintf(`include "snapshot"; include "retention"; snapshots | forgettable("this"; "now"; %d)`, newYear.AddDate(0, 0, 12).Unix()))
		if want := strings.Fields("day-5 day-6 " + c.forget); !sets.Equal(got, want) {
			t.Errorf("%s: forgets %v, want %v", name, got, want)
		}
	}
}

func TestAYearOfBackupsOfAnEmptyVolume(t *testing.T) {
	before := []resticSnapshot{taken("old-cluster", -2, "cluster=old good"), taken("old-claim", -1, "claim-uid=old good")}
	var year []resticSnapshot
	for day := range 365 {
		year = append(year, taken(newYear.AddDate(0, 0, day).Format("01-02"), float64(day), "good"))
	}
	got := jq[[]string](t, []any{before, year}, "--slurp", `include "retention"; include "snapshot";
		reduce .[1][] as $new (.[0]; . + [$new] | (snapshots | forgettable("this"; $new.id; $new | snapshot.seconds)) as $old
			| map(select(.id | IN($old[]) | not)))
		| map(.id)`)
	// restic's own --keep-daily 7 --keep-weekly 4 --keep-monthly 6 counts in the same way.
	want := "old-cluster old-claim 07-31 08-31 09-30 10-31 11-30 12-12 12-19 12-25 12-26 12-27 12-28 12-29 12-30 12-31"
	if strings.Join(got, " ") != want {
		t.Errorf("kept %v, want %s", got, want)
	}
}
