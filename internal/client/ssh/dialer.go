package ssh

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/proxy"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const connectTimeout = 20 * time.Second

// Options say how to log in to the nodes. With none, that is done as ssh would
// do it with nobody at the keyboard.
type Options struct {
	// Key is a private key to try before those of ssh-agent and ~/.ssh/config.
	Key           []byte
	KeyPassphrase string
	// KnownHostsFile has the keys of the hosts, in place of ~/.ssh/known_hosts.
	// Keys that are confirmed are saved in it.
	KnownHostsFile string
	// AcceptNewHostKeys trusts a host that has no known key. It never accepts a key that has changed.
	AcceptNewHostKeys bool
	// SudoPassword is sent to sudo if that asks for one.
	SudoPassword string
	// Prompter is nil where there is nobody to ask.
	Prompter *Prompter
}

// A Dialer connects to hosts side by side, and keeps one connection to each.
type Dialer struct {
	opts   Options
	events report.Sink
	config func() userConfig
	local  localNames
	// silence is how long a host may send nothing before it counts as lost.
	silence   time.Duration
	cancelled atomic.Bool

	mu        sync.Mutex
	conns     map[string]*Conn
	confirmed map[string]*confirmedKey
}

// NewDialer reads nothing and connects to nothing yet.
func NewDialer(opts Options, events report.Sink) *Dialer {
	events.Conceal(opts.KeyPassphrase, opts.SudoPassword)
	opts.Prompter = cmp.Or(opts.Prompter, &Prompter{})
	return &Dialer{
		opts: opts, events: events, local: localNetwork, silence: 45 * time.Second,
		conns: map[string]*Conn{}, confirmed: map[string]*confirmedKey{},
		config: sync.OnceValue(func() userConfig {
			config, err := readConfig()
			if err != nil {
				events.Warn("~/.ssh/config is left aside: "+err.Error(), "give each host in full, as USER@HOST:PORT")
			}
			return config
		}),
	}
}

// Dial logs in, and makes sure that the user can act as root. The connection lasts until Close.
func (d *Dialer) Dial(ctx context.Context, address Address) (*Conn, error) {
	r, err := d.config().route(address)
	if err != nil {
		return nil, err
	}
	conn := d.conn(r, false)
	if _, err := conn.Read(ctx, ":"); err != nil {
		return nil, err
	}
	return conn, nil
}

// Close hangs up on every host.
func (d *Dialer) Close() {
	d.mu.Lock()
	conns := d.conns
	d.conns = map[string]*Conn{}
	d.mu.Unlock()
	for _, conn := range conns {
		conn.hangUp()
	}
}

func (d *Dialer) conn(r route, isJump bool) *Conn {
	d.mu.Lock()
	defer d.mu.Unlock()
	id := r.id()
	if isJump {
		id += ","
	}
	if d.conns[id] == nil {
		d.conns[id] = &Conn{dialer: d, route: r, isJump: isJump}
	}
	return d.conns[id]
}

// reach connects to a host's port: through its jump host, or else through ALL_PROXY.
func (d *Dialer) reach(ctx context.Context, r route) (net.Conn, error) {
	if r.jump == nil {
		ctx, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		return proxy.Dial(ctx, "tcp", net.JoinHostPort(d.local.resolve(ctx, r.Name), r.port()))
	}
	jump, err := d.conn(*r.jump, true).open(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	channel, err := jump.DialContext(ctx, "tcp", r.address())
	if err != nil {
		return nil, err
	}
	// A channel has no deadlines, and closing it does not end a read. A pipe has both.
	near, far := net.Pipe()
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // The reader of the pipe sees it end.
		_, _ = far.Close(), channel.Close()
	}
	go relay(far, channel)
	go relay(channel, far)
	return near, nil
}

// ErrUnreachable matches the error for a host that does not answer, or has stopped answering.
var ErrUnreachable = errors.New("cannot reach")

// unreachable words a failure of the network, unless it is worded already.
func (r route) unreachable(ctx context.Context, err error) error {
	if worded, ok := errors.AsType[*report.Error](err); ok {
		return worded
	}
	if errors.Is(err, context.Canceled) || errors.Is(ctx.Err(), context.Canceled) {
		return context.Canceled
	}
	cause, hint := err.Error(), "check that it is switched on and on the network, and that SSH was enabled when its card was flashed"
	lookup, _ := errors.AsType[*net.DNSError](err)
	operation, _ := errors.AsType[*net.OpError](err)
	switch timeout, _ := errors.AsType[net.Error](err); {
	case lookup != nil:
		cause, hint = "no machine answers to the name "+r.Name, "check the name, and that the host is switched on and on this network; or give its IP address"
	case timeout != nil && timeout.Timeout():
		cause = "it does not answer"
	case errors.Is(err, io.EOF):
		cause = "it has closed the connection"
	case operation != nil:
		cause = operation.Err.Error()
	}
	problem := report.Errorf(report.Failed, "%w %s by SSH: %s", ErrUnreachable, r.typed, cause).WithHint("%s", hint)
	if r.Host != r.typed.Host {
		problem = problem.WithDetails("~/.ssh/config has it at " + r.Host.String())
	}
	if r.jump != nil {
		return problem.WithDetails("tried through " + r.jump.typed.String())
	}
	if r.proxyCommand {
		return problem.WithHint("pilotlight does not run the ProxyCommand that ~/.ssh/config has for it; use ProxyJump")
	}
	return problem
}
