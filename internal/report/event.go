package report

import (
	"fmt"
)

// Event is a piece of progress: one of the types in this file, or a Snapshot.
type Event interface{ event() }

// Sink receives events, possibly from several goroutines at once.
type Sink func(Event)

// Send passes e on. A nil Sink drops it.
func (s Sink) Send(e Event) {
	if s != nil {
		s(e)
	}
}

// State is how far a Task has come.
type State int

// A Task is Running, any number of times, and then Done or Broken.
const (
	Running State = iota
	Done
	Broken
)

// Task reports on a piece of work. Events with one Title are the same work.
type Task struct {
	Title  string
	State  State
	Detail string
}

// Level says how much a Message matters.
type Level int

// Debug messages are shown only with --verbose.
const (
	Debug Level = iota
	Info
	Warning
)

// Message is a remark that belongs to no Task.
type Message struct {
	Level Level
	Text  string
	Hint  string
}

// Secret announces a value that no output may hold. It is a second line of
// defence, for servers that quote a credential back in an error.
type Secret struct{ Value string }

func (Task) event()    {}
func (Message) event() {}
func (Secret) event()  {}
func (Finding) event() {}

// Say sends a remark.
func (s Sink) Say(level Level, format string, args ...any) {
	s.Send(Message{Level: level, Text: fmt.Sprintf(format, args...)})
}

// Warn sends a warning, and what to do about it.
func (s Sink) Warn(text, hint string) { s.Send(Message{Level: Warning, Text: text, Hint: hint}) }

// Conceal keeps values out of all later output, even if a server quotes them.
func (s Sink) Conceal(values ...string) {
	for _, value := range values {
		if value != "" {
			s.Send(Secret{Value: value})
		}
	}
}

// SecretsOnly gives a Sink that passes on nothing but what to conceal.
func (s Sink) SecretsOnly() Sink {
	return func(e Event) {
		if _, isSecret := e.(Secret); isSecret {
			s.Send(e)
		}
	}
}

// Track shows job as a piece of work, which ends with the detail that it returns.
func (s Sink) Track(title string, job func() (detail string, err error)) error {
	s.Send(Task{Title: title, State: Running})
	detail, err := job()
	if err != nil {
		s.Send(Task{Title: title, State: Broken})
		return err
	}
	s.Send(Task{Title: title, State: Done, Detail: detail})
	return nil
}
