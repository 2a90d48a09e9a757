// Package systemd stands in for systemd on one boot of a host: it reads units
// from /etc/systemd/system, restarts a service that exits, and keeps a journal.
// Begin with New.
package systemd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

const (
	wantsFolder  = unitFolder + "multi-user.target.wants/"
	restartDelay = 300 * time.Millisecond
)

// ErrExec begins the error of a service whose program cannot be run.
var ErrExec = errors.New("failed to execute")

// Service is one start of a unit's program.
type Service struct {
	Args []string
	Env  map[string]string
	// Log adds a line to the journal, and Ready ends the wait of `systemctl start`.
	Log   func(line string)
	Ready func()
}

// Manager runs the units of one boot.
type Manager struct {
	root     *os.Root
	hostname string
	run      func(context.Context, Service) error
	ctx      context.Context
	shutdown context.CancelFunc

	// jobs is held while a unit is being stopped or started.
	jobs sync.Mutex

	mu      sync.Mutex
	units   map[string]*unit
	journal []entry
	starts  []string
}

type unit struct {
	name string
	definition
	active, sub, result string
	invocation          string
	restarts, status    int
	started, ready      time.Time
	// job is nil while the unit is stopped.
	job *job
}

// job lasts from a start to a stop.
type job struct {
	cancel context.CancelFunc
	done   chan struct{}
	// settled is closed once the service is ready, has exited or was stopped. Only then may succeeded be read.
	settled   chan struct{}
	succeeded bool
	once      sync.Once
}

func (j *job) settle(succeeded bool) {
	j.once.Do(func() {
		j.succeeded = succeeded
		close(j.settled)
	})
}

// New returns a manager that calls run for each start of a service. run must return when its context ends.
func New(root *os.Root, hostname string, run func(context.Context, Service) error) *Manager {
	m := &Manager{root: root, hostname: hostname, run: run, units: map[string]*unit{}}
	m.ctx, m.shutdown = context.WithCancel(context.Background())
	return m
}

// StartEnabled does what a boot does.
func (m *Manager) StartEnabled() {
	links, _ := fs.ReadDir(m.root.FS(), path.Clean(wantsFolder))
	for _, link := range links {
		m.start(link.Name())
	}
}

// Shutdown stops all services, and lets none start again.
func (m *Manager) Shutdown() {
	m.shutdown()
	m.mu.Lock()
	names := sets.Keys(m.units)
	m.mu.Unlock()
	for _, name := range names {
		m.stop(name)
	}
}

// Starts has a line for each time that a unit was told to start or to stop.
func (m *Manager) Starts() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.starts)
}

// load reads a unit's files, unless it runs or is enabled: then they count only after a daemon-reload. The caller holds mu.
func (m *Manager) load(name string) *unit {
	u := m.units[name]
	if u == nil {
		u = &unit{name: name, active: "inactive", sub: "dead", result: "success"}
		m.units[name] = u
	}
	if u.files == nil || u.job == nil && !m.enabled(name) {
		u.definition = readDefinition(m.root.FS(), name)
	}
	return u
}

func (m *Manager) enabled(name string) bool {
	_, err := m.root.Lstat(wantsFolder + name)
	return err == nil
}

// start returns the unit's job, or nil if there is no such unit.
func (m *Manager) start(name string) *job {
	m.jobs.Lock()
	defer m.jobs.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	u := m.load(name)
	if u.job != nil || len(u.command) == 0 || m.ctx.Err() != nil {
		return u.job
	}
	ctx, cancel := context.WithCancel(m.ctx)
	j := &job{cancel: cancel, done: make(chan struct{}), settled: make(chan struct{})}
	u.job, u.restarts = j, 0
	m.starts = append(m.starts, fmt.Sprintf("job %d started %s", len(m.starts)+1, name))
	service := m.prepare(u, j)
	go func() {
		defer close(j.done)
		defer j.settle(false)
		m.supervise(ctx, u, j, service)
	}()
	return j
}

// prepare marks a unit as starting. The caller holds mu.
func (m *Manager) prepare(u *unit, j *job) Service {
	u.active, u.sub, u.result, u.status = "activating", "start", "success", 0
	u.invocation, u.started = fmt.Sprintf("%x", rand.Text()[:16]), time.Now()
	m.note(u, "Starting %s...")
	markReady := func() {
		u.active, u.sub, u.ready = "active", "running", time.Now()
		m.note(u, "Started %s.")
		j.settle(true)
	}
	if !u.notifies {
		markReady()
	}
	program := path.Base(u.command[0])
	return Service{
		Args: u.command, Env: u.readEnvironment(m.root.FS()),
		Log:   func(line string) { m.locked(func() { m.log(u, program, line) }) },
		Ready: func() { m.locked(markReady) },
	}
}

func (m *Manager) supervise(ctx context.Context, u *unit, j *job, service Service) {
	for {
		err := m.run(ctx, service)
		if ctx.Err() != nil {
			return
		}
		m.locked(func() {
			u.active, u.sub, u.result, u.status = "activating", "auto-restart", "exit-code", 1
			if errors.Is(err, ErrExec) {
				u.status = 203
				m.log(u, "systemd", err.Error())
			}
			m.note(u, fmt.Sprintf("%s: Main process exited, code=exited, status=%d/FAILURE", u.name, u.status))
			m.note(u, "%s: Failed with result 'exit-code'.")
		})
		j.settle(false)
		select {
		case <-ctx.Done():
			return
		case <-time.After(restartDelay):
		}
		m.locked(func() {
			if u.restarts++; len(u.command) > 0 {
				service = m.prepare(u, j)
			}
		})
	}
}

func (m *Manager) stop(name string) {
	m.jobs.Lock()
	defer m.jobs.Unlock()
	m.mu.Lock()
	u := m.load(name)
	j := u.job
	m.mu.Unlock()
	if j == nil {
		return
	}
	j.cancel()
	<-j.done
	m.locked(func() {
		u.job, u.active, u.sub = nil, "inactive", "dead"
		m.starts = append(m.starts, fmt.Sprintf("job %d stopped %s", len(m.starts)+1, name))
		m.note(u, "Stopped %s.")
	})
}

func (m *Manager) locked(do func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	do()
}
