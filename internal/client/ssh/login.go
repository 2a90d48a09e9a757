package ssh

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// maxHandshakes allows for a host that hangs up on a slow user, or on too many keys.
const maxHandshakes = 3

// login is the attempts to get into one host.
type login struct {
	*Conn
	talk *dialogue
	// keys are those that are left to try, and tried the fingerprints of the others.
	keys      []ssh.Signer
	tried     []string
	passwords guesses
	// methods are those that the host offered last.
	methods    []string
	challenges int
	// failure is what a callback has met, whose error the ssh package drops.
	failure error
}

// logIn asks no question if it is silent.
func (c *Conn) logIn(ctx context.Context, silent bool) (*link, error) {
	ctx, releaseAgent := context.WithCancel(ctx)
	defer releaseAgent()
	opts := c.dialer.opts
	l := &login{Conn: c, talk: c.dialer.newDialogue(silent)}
	defer l.talk.end()
	l.passwords = guesses{dialogue: l.talk, question: c.passwordQuestion()}
	if !c.isJump { // A jump host may be somebody else's.
		l.passwords.group = "the nodes' password"
	}

	unlock := func(source string, key []byte) (ssh.Signer, error) { return l.unlock(ctx, source, key) }
	if len(opts.Key) > 0 {
		key, err := unlock("--ssh-key-file", opts.Key)
		if l.talk.end(); err != nil {
			return nil, err
		}
		l.keys = append(l.keys, key)
	}
	l.keys = append(l.keys, c.route.keys(ctx, len(opts.Key) == 0, unlock)...)

	for attempt := 1; ; attempt++ {
		l.talk.waited = false
		opened, err := l.handshake(ctx)
		if err == nil {
			l.passwords.right()
			go opened.keepAlive()
			return opened, nil
		}
		_, worded := errors.AsType[*report.Error](err)
		tooMany := strings.Contains(err.Error(), "authentication failures") // The ssh package has no type for it.
		switch {
		case worded, errors.Is(err, context.Canceled):
		case attempt < maxHandshakes && (tooMany || l.talk.waited) && ctx.Err() == nil:
			continue
		case tooMany:
			err = l.rejected()
		}
		return nil, c.route.unreachable(ctx, err)
	}
}

func (c *Conn) passwordQuestion() string {
	return "Password for " + Address{c.route.login(), c.route.typed.Host}.String() + ":"
}

func (l *login) handshake(ctx context.Context) (*link, error) {
	d, r := l.dialer, l.route
	known, err := d.knownKeys(r.keyHost)
	if err != nil {
		return nil, err
	}
	l.talk.end() // The jump host may have questions.
	conn, err := d.reach(ctx, r)
	if err != nil {
		return nil, err
	}
	w := &wire{Conn: conn, silence: d.silence}
	l.talk.wait = w.pause
	defer context.AfterFunc(ctx, func() { _ = w.Close() })()

	var trusted atomic.Pointer[ssh.PublicKey]
	secured, channels, requests, err := ssh.NewClientConn(w, r.address(), &ssh.ClientConfig{
		User:              r.login(),
		HostKeyAlgorithms: known.algorithms(),
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			if first := trusted.Load(); first != nil { // A long connection exchanges its keys again.
				if !sameKey(*first, key) {
					return errors.New("its host key has changed during the connection")
				}
				return nil
			}
			trusted.Store(&key)
			return d.trust(ctx, l.talk, r.keyHost, known, key)
		},
		AuthCallback: func(state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
			if w.lost.Load() {
				return nil, errHungUp
			}
			l.methods = state.AllowedMethods
			return l.nextMethod(ctx)
		},
	})
	if err != nil {
		if w.timedOut.Load() || errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = context.DeadlineExceeded
		}
		return nil, err
	}
	return &link{ssh.NewClient(secured, channels, requests), w}, nil
}

var errHungUp = errors.New("it has closed the connection")

func (l *login) offers(method string) bool { return slices.Contains(l.methods, method) }

// nextMethod tries each key, and then passwords.
func (l *login) nextMethod(ctx context.Context) (method ssh.AuthMethod, err error) {
	switch {
	case errors.Is(l.failure, context.Canceled):
		return nil, l.failure
	case l.offers("publickey") && len(l.keys) > 0:
		key := l.keys[0]
		l.keys, l.tried = l.keys[1:], append(l.tried, fingerprint(key.PublicKey()))
		return ssh.PublicKeys(key), nil
	case l.offers("password"):
		password, err := l.passwords.next(ctx)
		if !errors.Is(err, errNoAnswer) {
			return ssh.Password(password), err
		}
	case l.offers("keyboard-interactive") && !errors.Is(l.failure, errNoAnswer) && l.challenges < maxTyped+maxBorrowed:
		l.challenges++
		return ssh.KeyboardInteractive(func(_, _ string, questions []string, _ []bool) ([]string, error) { return l.answer(ctx, questions) }), nil
	}
	return nil, l.rejected()
}

// answer passes on to the user what is not a question for the password, such as that for a one-time code.
func (l *login) answer(ctx context.Context, questions []string) (answers []string, err error) {
	answers = make([]string, len(questions))
	for i, question := range questions {
		if strings.Contains(strings.ToLower(question), "password") {
			answers[i], err = l.passwords.next(ctx)
		} else {
			answers[i], err = l.talk.secret(ctx, l.String()+" asks: "+question)
		}
		if err != nil {
			l.failure = err
			return nil, err
		}
	}
	return answers, nil
}

func (l *login) unlock(ctx context.Context, source string, data []byte) (ssh.Signer, error) {
	key, err := ParseKey(source, data, "")
	passphrases := guesses{dialogue: l.talk, question: "Passphrase for " + source + ":", likely: []string{l.dialer.opts.KeyPassphrase}}
	for errors.Is(err, ErrPassphrase) {
		passphrase, askErr := passphrases.next(ctx)
		if errors.Is(askErr, errNoAnswer) {
			err = report.Split(err)[0].WithHint("load the key with ssh-add, set PILOTLIGHT_SSH_KEY_PASSPHRASE, or run the command on a terminal")
			break
		} else if askErr != nil {
			err = askErr
			break
		}
		key, err = ParseKey(source, data, passphrase)
	}
	if l.failure = err; err == nil {
		passphrases.right()
	}
	return key, err
}

func (l *login) rejected() error {
	user := l.route.login()
	takesPassword := l.offers("password") || l.offers("keyboard-interactive")
	var problem *report.Error
	switch {
	case len(l.passwords.tried) > 0:
		return report.Errorf(report.Refused, "%s rejected the password of %s", l.route.typed.Host, user).
			WithHint("check the user's name and the password that were set when the card was flashed")
	case errors.Is(l.failure, ErrPassphrase):
		return l.failure
	case len(l.tried) == 0:
		problem = report.Errorf(report.Refused, "there is no SSH key to log in to %s as %s", l.route.typed.Host, user)
	default:
		problem = report.Errorf(report.Refused, "%s rejected every SSH key for %s", l.route.typed.Host, user)
	}
	for _, key := range l.tried {
		problem = problem.WithDetails("tried: " + key)
	}
	hint := "check the user's name, and pass its key with --ssh-key-file or load it with ssh-add"
	if takesPassword && l.talk.AskSecret == nil {
		hint += "; on a terminal you can type its password"
	}
	return problem.WithHint("%s", hint)
}
