package report

import "errors"

type missing struct {
	error
	flag string
}

func (m missing) Unwrap() error { return m.error }

// ForWantOf marks a problem that a value for flag would solve, so that a
// terminal can ask for it.
func ForWantOf(flag string, problem *Error) error { return missing{problem, flag} }

// Wanted names the flag that err is for want of, or gives "".
func Wanted(err error) string {
	m, _ := errors.AsType[missing](err)
	return m.flag
}
