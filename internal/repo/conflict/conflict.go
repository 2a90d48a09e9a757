// Package conflict lets git win: an option that disagrees with git is refused,
// unless the user asks for an update.
package conflict

import (
	"cmp"
	"errors"
	"sync"

	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Conflict is an option that disagrees with git.
type Conflict struct {
	// What names the setting. Given and InGit are its two values, fit to show.
	What, Given, InGit string
	// Object has the setting.
	Object *tree.Object
	// Update makes git agree. It is nil where pilotlight cannot.
	Update func(*draft.Draft) error
	// Hint replaces the usual one, for a value that no option has given.
	Hint string
}

// InField is the Conflict that is settled by setting one field of one object.
func InField(what, given, inGit string, object *tree.Object, field []string, value any) Conflict {
	return Conflict{What: what, Given: given, InGit: inGit, Object: object, Update: func(d *draft.Draft) error {
		return d.Set(object, field, value)
	}}
}

// Refusal shows both values. The caller adds the hint.
func (c Conflict) Refusal() *report.Error {
	return report.Errorf(report.Refused, "the options and git disagree about %s", c.What).
		WithDetails("given:  "+c.Given, "in git: "+cmp.Or(c.InGit, "(not set)")+" ("+c.Object.File+")")
}

// Settle refuses the conflicts that find gives or, with update, edits the draft.
// It then calls find again, since a patch or a variable may override the field
// that was edited.
func Settle(d *draft.Draft, update bool, find func() ([]Conflict, error)) error {
	conflicts, err := find()
	if err != nil || len(conflicts) == 0 {
		return err
	}
	var errs []error
	for _, each := range conflicts {
		switch {
		case each.Update == nil:
			errs = append(errs, each.Refusal().WithHint("leave the option out, or edit the file by hand"))
		case !update:
			errs = append(errs, each.Refusal().WithHint("%s", cmp.Or(each.Hint, "leave the option out to keep git's value, or add --update to commit the given one")))
		default:
			d.Because("Set " + each.What + " to " + each.Given)
			errs = append(errs, each.Update(d))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	conflicts, err = find()
	for _, each := range conflicts {
		err = errors.Join(err, each.Refusal().WithHint("a patch or a variable overrides that file; change the value where it is set"))
	}
	return err
}

// SettleByOneEdit is Settle for an edit that meets all the conflicts at once,
// and is also made when there are none.
func SettleByOneEdit(d *draft.Draft, update bool, edit func() error, find func() []Conflict) error {
	once := sync.OnceValue(edit)
	err := Settle(d, update, func() ([]Conflict, error) {
		conflicts := find()
		for i := range conflicts {
			conflicts[i].Update = func(*draft.Draft) error { return once() }
		}
		return conflicts, nil
	})
	if err != nil {
		return err
	}
	return once()
}
