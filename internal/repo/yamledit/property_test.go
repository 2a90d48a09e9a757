package yamledit_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-sh/pilotlight/internal/repo/yamledit"
)

// generator makes random values, and writes them in the ways that people do.
type generator struct {
	*rand.Rand
	comments int
}

func pick[T any](g *generator, from ...T) T { return from[g.IntN(len(from))] }

func (g *generator) value(depth int) any {
	switch g.IntN(2 + min(depth, 1)*3) {
	case 0, 1:
		return pick[any](g, 1, 2.5, true, nil, "p", "q", "", "1.10", "no", "a: b", "it's", "x, y]", "é ✓", "- z", " pad ",
			"one\ntwo\n", "one\n  two", "\n", "\ttab\nx", "x\n\n", "cr\r\n", "oci://host/path", "\x00", "\u2028")
	case 2:
		items := list{}
		for range g.IntN(4) {
			items = append(items, g.value(depth-1))
		}
		return items
	default:
		fields := object{}
		for range g.IntN(4) {
			fields[pick(g, "a", "b", "c", "d é")] = g.value(depth - 1)
		}
		return fields
	}
}

func (g *generator) comment(prefix string) string {
	if g.IntN(3) > 0 {
		return ""
	}
	g.comments++
	return fmt.Sprintf("%s# c%d.", prefix, g.comments)
}

// entries returns the path element and the value of each entry.
func entries(value any) (names []string, values list) {
	switch value := value.(type) {
	case list:
		for i := range value {
			names = append(names, strconv.Itoa(i))
		}
		return names, value
	case object:
		names = slices.Sorted(maps.Keys(value))
		for _, name := range names {
			values = append(values, value[name])
		}
	}
	return names, values
}

func (g *generator) flow(value any, indent string) string {
	switch value := value.(type) {
	case nil:
		return pick(g, "~", "null")
	case string:
		if value == "p" || value == "q" {
			return pick(g, value, "'"+value+"'")
		}
		return strconv.Quote(value)
	case list, object:
	default:
		return fmt.Sprint(value)
	}
	_, isMap := value.(object)
	names, values := entries(value)
	gap, text := pick(g, "", " ", "\n"+indent+"  "), ""
	for i, item := range values {
		if text += gap; isMap {
			text += names[i] + ": "
		}
		if text += g.flow(item, indent+" "); i < len(values)-1 || g.IntN(4) == 0 {
			text += ","
		}
		if len(gap) > 1 {
			text += g.comment(" ")
		}
	}
	if isMap {
		return "{" + text + gap + "}"
	}
	return "[" + text + gap + "]"
}

// block writes each entry after a line break.
func (g *generator) block(value any, indent string) string {
	_, isMap := value.(object)
	names, values := entries(value)
	text := ""
	for i, item := range values {
		text += pick(g, "", "", "", "\n") + g.comment("\n"+indent) + "\n" + indent
		if isMap {
			text += names[i] + ":"
		} else {
			text += "-"
		}
		_, isList := item.(list)
		children, _ := entries(item)
		switch {
		case item == "one\ntwo\n":
			text += " |" + g.comment(" ") + "\n" + indent + "  one\n" + indent + "  two"
		case item == nil && g.IntN(2) == 0:
			text += g.comment(" ")
		case len(children) == 0 || g.IntN(4) == 0:
			text += " " + g.flow(item, indent) + g.comment("  ")
		case !isMap:
			text += " " + strings.TrimLeft(g.block(item, indent+"  "), "\n ")
		case isList:
			text += g.comment(" ") + g.block(item, indent+pick(g, "", "  "))
		default:
			text += g.comment(" ") + g.block(item, indent+pick(g, "  ", "    "))
		}
	}
	return text
}

// change alters *value somewhere, and returns the edit that should do the same.
// onlyAdds is set if the edit has no reason to remove a comment.
func (g *generator) change(value *any, path string) (_ edit, onlyAdds bool) {
	names, values := entries(*value)
	items, isList := (*value).(list)
	fields, isMap := (*value).(object)
	fresh, i := g.value(2), g.IntN(max(1, len(names)))
	switch choice := g.IntN(10); {
	case len(names) > 0 && choice < 5:
		change, onlyAdds := g.change(&values[i], path+"."+names[i])
		if isMap {
			fields[names[i]] = values[i]
		}
		return change, onlyAdds
	case len(names) > 0 && choice == 5:
		if delete(fields, names[i]); isList {
			*value = slices.Delete(items, i, i+1)
		}
		return del(path + "." + names[i]), false
	case isList && choice == 6:
		g.Shuffle(len(items), reflect.Swapper(items))
		return set(path, items), true
	case isList && choice < 9:
		i = g.IntN(len(items) + 1)
		*value = slices.Insert(items, i, fresh)
		return insert(path, i, fresh), true
	case isMap && choice < 8:
		fields["new"] = object{"key": fresh}
		return set(path+".new.key", fresh), true
	default:
		_, wasText := (*value).(string)
		*value = fresh
		return set(path, fresh), wasText
	}
}

func TestRandomEditsChangeOnlyWhatTheyShould(t *testing.T) {
	seeds := uint64(500)
	if os.Getenv("SOAK") == "1" {
		seeds = 30_000
	}
	const head, tail = "# title\nhead:   [ 'x',y ]  # stays", "\ntail:   \"z\"\n---\nother:   1"
	for seed := range seeds {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
		value := g.value(4)
		eol := strings.NewReplacer("\n", pick(g, "\n", "\r\n"))
		before := eol.Replace(head + g.block(object{"v": value}, "") + tail)
		change, onlyAdds := g.change(&value, "v")

		data, err := change([]byte(before))
		after := string(data)
		fail := func(problem string) {
			t.Fatalf("seed %d: %s\nvalue: %#v\n%s\n=====\n%s", seed, problem, value, before, after)
		}
		if err != nil {
			fail(err.Error())
		}
		var got object
		if err := yaml.Unmarshal(data, &got); err != nil || !reflect.DeepEqual(got["v"], value) {
			fail("wrong value")
		}
		if !strings.HasPrefix(after, eol.Replace(head)) || !strings.HasSuffix(after, eol.Replace(tail)) {
			fail("text outside the value changed")
		}
		if eol.Replace(strings.ReplaceAll(after, "\r\n", "\n")) != after {
			fail("mixed line endings")
		}
		for n := 1; onlyAdds && n <= g.comments; n++ {
			if strings.Count(after, fmt.Sprintf("# c%d.", n)) != 1 {
				fail(fmt.Sprintf("comment %d was lost", n))
			}
		}
		if again, err := set("v", value)(data); err != nil || string(again) != after {
			fail("setting the same value changed the file")
		}
	}
}

func FuzzSet(f *testing.F) {
	for _, tt := range edits {
		f.Add(tt.before, "a", "b", "one\ntwo")
	}
	f.Fuzz(func(t *testing.T, before, outer, inner, text string) {
		path := []string{outer, inner}
		after, err := yamledit.Set([]byte(before), first, path, list{text})
		if err != nil {
			return
		}
		var seen list
		same, err := yamledit.RemoveItem(after, first, path, func(item any) bool { seen = append(seen, item); return false })
		if err == nil && (string(same) != string(after) || !reflect.DeepEqual(seen, list{text})) {
			t.Fatalf("%q holds %q, want %q", after, seen, text)
		}
		if again, err := yamledit.Set(after, first, path, list{text}); err != nil || string(again) != string(after) {
			t.Fatalf("%q became %q, %v", after, again, err)
		}
		if deleted, err := yamledit.Delete(after, first, path); err == nil && string(deleted) == string(after) {
			t.Fatalf("nothing was deleted from %q", after)
		}
	})
}
