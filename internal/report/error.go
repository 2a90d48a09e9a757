// Package report holds what the other packages tell the user: errors with a
// next step, findings about a repository, and progress events. It imports
// nothing from this module and prints nothing.
package report

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Code is the process's exit status.
type Code int

// The exit statuses are a public contract.
const (
	OK       Code = 0
	Failed   Code = 1 // failed while working; safe to run again
	Usage    Code = 2 // wrong usage or unreadable input; nothing written
	Refused  Code = 3 // refused; nothing written
	NotReady Code = 4 // everything written, but not ready in time
)

// Error is a failure with its evidence and the next step.
type Error struct {
	Code Code
	// Details are lines of evidence, such as both sides of a mismatch.
	Details []string
	// Hint is what to do next.
	Hint string

	cause error
}

// Errorf formats an Error as fmt.Errorf does, %w included.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, cause: fmt.Errorf(format, args...)}
}

// WithHint sets the next step.
func (e *Error) WithHint(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

// WithDetails appends lines of evidence.
func (e *Error) WithDetails(lines ...string) *Error {
	e.Details = append(e.Details, lines...)
	return e
}

// Reword returns a copy whose text has been through edit. It matches the same
// errors, and does not hand out their words.
func (e *Error) Reword(edit func(string) string) *Error {
	copied := &Error{Code: e.Code, Hint: edit(e.Hint), cause: e.cause}
	for _, line := range e.Details {
		copied.Details = append(copied.Details, edit(line))
	}
	if text := edit(e.Error()); text != e.Error() {
		copied.cause = reworded{text, e.cause}
	}
	return copied
}

type reworded struct {
	text     string
	original error
}

func (r reworded) Error() string        { return r.text }
func (r reworded) Is(target error) bool { return errors.Is(r.original, target) }

func (e *Error) Error() string { return e.cause.Error() }
func (e *Error) Unwrap() error { return e.cause }

// Split returns one Error for each problem that errors.Join gathered in err.
// A wrapped Error keeps its wrapper's words; any other error counts as Failed.
func Split(err error) []*Error {
	if err == nil {
		return nil
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var all []*Error
		for _, each := range joined.Unwrap() {
			all = append(all, Split(each)...)
		}
		return all
	}
	if inner, ok := errors.AsType[*Error](err); ok {
		return []*Error{{Code: inner.Code, Details: inner.Details, Hint: inner.Hint, cause: err}}
	}
	return []*Error{{Code: Failed, cause: err}}
}

// CodeOf returns the exit status for err. Among several problems, bad input
// comes first, since it may be the cause of the others.
func CodeOf(err error) Code {
	problems := Split(err)
	for _, code := range []Code{Usage, Refused, Failed, NotReady} {
		for _, problem := range problems {
			if problem.Code == code {
				return code
			}
		}
	}
	return OK
}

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

// BadUsage is the Error for wrong usage, with the next step.
func BadUsage(fault, hint string) error { return Errorf(Usage, "%s", fault).WithHint("%s", hint) }

// OneOf refuses a flag's value unless it is empty or allowed.
func OneOf(flag, value string, allowed ...string) error {
	if value == "" || slices.Contains(allowed, value) {
		return nil
	}
	return Errorf(Usage, "%s cannot be %q", flag, value).WithHint("choose among %s", strings.Join(allowed, ", "))
}
