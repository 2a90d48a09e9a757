package netbird

import "testing"

func TestHasMark(t *testing.T) {
	const path, typed, lower = "clusters/home", "github.com/MyName/Fleet", "github.com/myname/fleet"
	const asSpelled = "home-bafc0933" // The digest of typed, which repositories hold.
	for name, c := range map[string]struct {
		network, path string
		spellings     []string
		want          bool
	}{
		"made and read in other cases": {"home" + Mark(typed, path), path, []string{"github.com/MYNAME/FLEET"}, true},
		"made from git's spelling":     {asSpelled, path, []string{lower, typed}, true},
		"another path":                 {"home" + Mark(lower, path), "clusters/Home", []string{lower}, false},
		"another repository":           {asSpelled, path, []string{typed + "2"}, false},
		"named by hand":                {"home", path, []string{lower}, false},
	} {
		equal(t, name, HasMark(c.network, c.path, c.spellings...), c.want)
	}
}
