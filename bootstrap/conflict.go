package bootstrap

import (
	"cmp"
	"errors"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// conflict is an option that disagrees with git.
type conflict struct {
	// what names the setting, and given and inGit are its two values, fit to show.
	what, given, inGit string
	object             *tree.Object
	// update makes git agree. It is nil where pilotlight cannot.
	update func() error
}

// setField is the conflict that one field of one object settles.
func (u *up) setField(what, given, inGit string, object *tree.Object, field []string, value any) conflict {
	return conflict{what: what, given: given, inGit: inGit, object: object, update: func() error {
		return u.draft.Set(object, field, value)
	}}
}

func (c conflict) refusal() *report.Error {
	return report.Errorf(report.Refused, "the options and git disagree about %s", c.what).
		WithDetails("given:  "+c.given, "in git: "+cmp.Or(c.inGit, "(not set)")+" ("+c.object.File+")")
}

// settle lets git win: conflicts are refused, unless the user asked for an
// update. find runs again afterwards, since a patch or a variable may override
// the field that was edited.
func (u *up) settle(find func() ([]conflict, error)) error {
	conflicts, err := find()
	if err != nil || len(conflicts) == 0 {
		return err
	}
	var errs []error
	for _, each := range conflicts {
		switch {
		case each.update == nil:
			errs = append(errs, each.refusal().WithHint("leave the option out, or edit the file by hand"))
		case !u.opts.Update:
			errs = append(errs, each.refusal().WithHint("leave the option out to keep git's value, or add --update to commit the given one"))
		default:
			u.draft.Because("Set " + each.what + " to " + each.given)
			errs = append(errs, each.update())
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	conflicts, err = find()
	for _, each := range conflicts {
		err = errors.Join(err, each.refusal().WithHint("a patch or a variable overrides that file; change the value where it is set"))
	}
	return err
}
