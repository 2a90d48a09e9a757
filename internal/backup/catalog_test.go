package backup

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

// nightly is a line of a listing. A cluster is named by the day of January on which it was born.
func nightly(day, born int, tags string) string {
	tags = fmt.Sprintf("kind=volume claim=shop/data cluster=c%d claim-uid=u%[1]d born=2027-01-%02[1]dT00:00:00Z run=r%d %s", born, day, tags)
	return fmt.Sprintf(`{"snapshot":{"id":"s%d","time":"2027-01-%02[1]dT03:00:00Z","tags":["%s"]}}`, day, strings.Join(strings.Fields(tags), `","`))
}

func TestWhatARebuildIsTold(t *testing.T) {
	for name, c := range map[string]struct {
		lines                  []string
		latest, passed, rivals string
	}{
		"one cluster":                     {lines: []string{nightly(2, 1, "good"), nightly(1, 1, "good")}, latest: "s2"},
		"the last is not of one instant":  {lines: []string{nightly(1, 1, "good"), nightly(2, 1, "")}, latest: "s1"},
		"the last is what was replaced":   {lines: []string{nightly(1, 1, "good"), nightly(2, 1, "good before-restore")}, latest: "s1"},
		"the last has a base":             {lines: []string{nightly(1, 1, ""), nightly(2, 1, "good base=s1")}, latest: "s2"},
		"the last has lost its base":      {lines: []string{nightly(1, 1, "good"), nightly(2, 1, "good base=gone")}, latest: "s1"},
		"rebuilt and restored":            {lines: []string{nightly(1, 1, "good"), nightly(3, 2, "good restored-from=s1")}, latest: "s3"},
		"rebuilt empty":                   {lines: []string{nightly(1, 1, "good"), nightly(3, 2, "good"), nightly(4, 2, "good")}, latest: "s4", passed: "s1"},
		"the same claim, on a new volume": {lines: []string{nightly(1, 1, "good"), nightly(2, 1, "good volume-uid=new")}, latest: "s2", passed: "s1"},
		"two at once": {
			lines:  []string{nightly(1, 1, "good"), nightly(3, 1, "good"), nightly(20, 2, "good restored-from=s1")},
			latest: "s20", rivals: "c2 c1",
		},
		"two at once, and a rebuild since": {
			lines:  []string{nightly(3, 2, "good"), nightly(4, 1, "good"), nightly(6, 5, "good restored-from=s4")},
			latest: "s6",
		},
	} {
		catalog, err := ReadCatalog(append(c.lines, `{"result":{}}`))
		must(t, err)
		latest, _ := catalog.Of("shop", "data").Latest()
		passed, _ := catalog.Passed(latest)
		rivals := strings.Join(sets.Map(catalog.Rivals(), func(c Cluster) string { return c.UID }), " ")
		if latest.ID != c.latest || passed.ID != c.passed || rivals != c.rivals {
			t.Errorf("%s: latest %q, passed %q, rivals %q", name, latest.ID, passed.ID, rivals)
		}
	}
}

func TestSecretsAreOfTheVolumesRun(t *testing.T) {
	catalog := catalogIn([]string{nightly(1, 1, "good kind=secrets run=r2"), nightly(2, 1, "good"), nightly(3, 1, "good kind=secrets")})
	volume, _ := catalog.Of("shop", "data").Until(time.Date(2027, 1, 9, 0, 0, 0, 0, time.UTC)).Latest()
	if secrets, _ := catalog.SecretsOf(volume); secrets.ID != "s1" {
		t.Errorf("got the Secrets %q for %q", secrets.ID, volume.ID)
	}
}

func TestReportsPreferTheEndOfARun(t *testing.T) {
	configMaps := sets.Map([]string{
		`{"run":"a","started":"2027-01-01T03:00:00Z"}`,
		`{"run":"a","started":"2027-01-01T03:00:00Z","finished":"2027-01-01T03:05:00Z"}`,
		`{"run":"b","started":"2027-01-02T03:00:00Z"}`,
		`not JSON`,
	}, func(text string) corev1.ConfigMap {
		return corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{ReportLabel: "true"}}, Data: map[string]string{"report": text}}
	})
	if got := Reports(configMaps); len(got) != 2 || got[0].Run != "b" || !got[0].Finished.IsZero() || got[1].Finished.IsZero() {
		t.Errorf("got %+v", got)
	}
}
