package ssh

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pilotlight-sh/pilotlight/internal/base/timelimit"
)

const (
	// maxTyped is how often a password or a passphrase is asked for.
	maxTyped = 3
	// maxBorrowed is how many passwords of other hosts are tried before asking.
	maxBorrowed = 2
)

// A Prompter puts questions to the user, for one host at a time. It remembers
// the answers that were right, so use the same one for every call of a program.
type Prompter struct {
	// Confirm asks a question to which the answer is no unless it is yes.
	Confirm func(ctx context.Context, question string) (bool, error)
	// AskSecret reads a line without an echo.
	AskSecret func(ctx context.Context, question string) (string, error)

	// talking is held by the host whose questions are being asked.
	talking sync.Mutex
	answers sync.Map
}

func (p *Prompter) recall(subject string) string {
	answer, _ := p.answers.Load(subject)
	text, _ := answer.(string)
	return text
}

// dialogue is the questions about one host. From its first question to its end
// no other host asks any, so the others learn a password once it is proven.
type dialogue struct {
	*Prompter
	// cancelled keeps the hosts that wait for their turn from asking after Ctrl-C.
	cancelled *atomic.Bool
	// silent uses only the answers that are known.
	silent bool
	// wait is told when the user starts and stops keeping the host waiting. It may be nil.
	wait func(waiting bool)

	open, waited bool
}

func (d *Dialer) newDialogue(silent bool) *dialogue {
	return &dialogue{Prompter: d.opts.Prompter, cancelled: &d.cancelled, silent: silent}
}

// errNoAnswer says that there is nobody to ask, or that they have run out of tries.
var errNoAnswer = errors.New("no answer")

func (d *dialogue) begin() {
	if !d.open {
		d.whileWaiting(d.talking.Lock)
		d.open = true
	}
}

func (d *dialogue) end() {
	if d.open {
		d.open = false
		d.talking.Unlock()
	}
}

func (d *dialogue) whileWaiting(slow func()) {
	if d.waited = true; d.wait != nil {
		d.wait(true)
		defer d.wait(false)
	}
	slow()
}

// ask calls read in this host's turn.
func (d *dialogue) ask(ctx context.Context, read func() error) (err error) {
	if d.begin(); d.cancelled.Load() {
		return context.Canceled
	}
	defer timelimit.Hold(ctx)()
	if d.whileWaiting(func() { err = read() }); errors.Is(err, context.Canceled) {
		d.cancelled.Store(true)
	}
	return err
}

func (d *dialogue) confirm(ctx context.Context, question string) (yes bool, err error) {
	switch {
	case d.recall(question) != "":
		return true, nil
	case d.silent || d.Confirm == nil:
		return false, errNoAnswer
	}
	if err = d.ask(ctx, func() (err error) { yes, err = d.Confirm(ctx, question); return err }); yes && err == nil {
		d.answers.Store(question, "yes")
	}
	return yes, err
}

func (d *dialogue) mayAskSecret() bool { return !d.silent && d.AskSecret != nil }

func (d *dialogue) secret(ctx context.Context, question string) (answer string, err error) {
	if !d.mayAskSecret() {
		return "", errNoAnswer
	}
	if err = d.ask(ctx, func() (err error) { answer, err = d.AskSecret(ctx, question); return err }); err == nil && answer == "" {
		err = errNoAnswer
	}
	return answer, err
}

// guesses are the attempts at one secret.
type guesses struct {
	*dialogue
	// question asks for the secret, and is what it is remembered by.
	question string
	// likely are tried before anybody is asked.
	likely []string
	// group, if set, is shared by the secrets that are probably the same.
	group string

	tried           []string
	borrowed, typed int
}

// next takes the previous guess to be wrong.
func (g *guesses) next(ctx context.Context) (string, error) {
	guess := g.known()
	if guess == "" && g.mayAskSecret() && !g.open {
		// The host whose turn it is may be about to prove it.
		if g.begin(); g.untried(g.recall(g.question)) || g.canBorrow() {
			guess = g.known()
			g.end()
		}
	}
	if guess == "" {
		question := g.question
		if g.typed == maxTyped {
			return "", errNoAnswer
		} else if g.typed++; g.typed > 1 {
			question = "That was not accepted.\n" + question
		}
		var err error
		if guess, err = g.secret(ctx, question); err != nil {
			return "", err
		}
	}
	g.tried = append(g.tried, guess)
	return guess, nil
}

func (g *guesses) untried(guess string) bool { return guess != "" && !slices.Contains(g.tried, guess) }

func (g *guesses) canBorrow() bool {
	return g.group != "" && g.borrowed < maxBorrowed && g.untried(g.recall(g.group))
}

func (g *guesses) known() string {
	own := append([]string{g.recall(g.question)}, g.likely...)
	if i := slices.IndexFunc(own, g.untried); i >= 0 {
		return own[i]
	}
	if !g.canBorrow() {
		return ""
	}
	g.borrowed++
	return g.recall(g.group)
}

// right remembers the last guess, if there was any.
func (g *guesses) right() {
	if len(g.tried) == 0 {
		return
	}
	g.answers.Store(g.question, g.tried[len(g.tried)-1])
	if g.group != "" {
		g.answers.Store(g.group, g.tried[len(g.tried)-1])
	}
}
