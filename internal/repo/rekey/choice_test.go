package rekey

import "testing"

func TestChooseTheKeyOfANewCluster(t *testing.T) {
	a, b, both := []string{"a"}, []string{"b"}, []string{"a", "b"}
	for name, c := range map[string]struct {
		Candidates
		want string
	}{
		"a key that lies on the machine":     {Candidates{AtHand: a}, ""},
		"one that a stopped run has made":    {Candidates{AtHand: both, MadeForIt: b}, "b"},
		"one that a rule names":              {Candidates{AtHand: both, InRule: b}, "b"},
		"a rule for another cluster's key":   {Candidates{AtHand: a, InRule: a, OtherClusters: a}, ""},
		"the key that the cluster holds":     {Candidates{AtHand: a, MadeForIt: a, InCluster: b}, "b"},
		"a named key":                        {Candidates{AtHand: a, Named: true, InCluster: b, OtherClusters: a}, "a"},
		"a named key, and a backup key":      {Candidates{AtHand: both, Named: true, Backup: a}, "b"},
		"two named keys":                     {Candidates{AtHand: both, Named: true}, "refused"},
		"two named keys, one in the cluster": {Candidates{AtHand: both, Named: true, InCluster: b}, "b"},
	} {
		got, err := c.Choose()
		if err != nil {
			got = "refused"
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
