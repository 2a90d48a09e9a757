package report

import (
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestCodeOf(t *testing.T) {
	refused, usage := Errorf(Refused, "no"), Errorf(Usage, "what")
	for want, err := range map[Code]error{
		OK:       nil,
		Failed:   errors.Join(Errorf(NotReady, "slow"), io.EOF),
		Usage:    errors.Join(io.EOF, errors.Join(refused, usage)),
		Refused:  fmt.Errorf("pushing: %w", refused),
		NotReady: Errorf(NotReady, "slow: %w", io.EOF),
	} {
		if got := CodeOf(err); got != want {
			t.Errorf("CodeOf(%v) = %d, want %d", err, got, want)
		}
	}
}

func TestSplitKeepsTheWrappersWordsAndTheHint(t *testing.T) {
	problems := Split(errors.Join(fmt.Errorf("pushing: %w", Errorf(Refused, "no").WithHint("ask")), io.EOF))
	if len(problems) != 2 || problems[0].Error() != "pushing: no" || problems[0].Hint != "ask" || !errors.Is(problems[1], io.EOF) {
		t.Errorf("got %v", problems)
	}
}
