package report

import (
	"errors"
	"io"
	"strings"
	"testing"
)

func TestRewordHidesTheWordsAndKeepsTheKind(t *testing.T) {
	err := Errorf(Refused, "bad hunter2: %w", io.EOF).WithDetails("hunter2").WithHint("drop hunter2").
		Reword(func(text string) string { return strings.ReplaceAll(text, "hunter2", "***") })
	if got := strings.Join([]string{err.Error(), err.Details[0], err.Hint}, "|"); got != "bad ***: EOF|***|drop ***" {
		t.Errorf("got %q", got)
	}
	if CodeOf(err) != Refused || !errors.Is(err, io.EOF) || errors.Unwrap(errors.Unwrap(err)) != nil {
		t.Errorf("%#v has lost its kind, or hands out the original", err)
	}
}
