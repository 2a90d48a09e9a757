package report

import "fmt"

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
