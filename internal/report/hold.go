package report

// Hold is a claim that no pod may use until its data is back.
type Hold struct {
	Ref
	// Reason is rebuild, reflash or replace.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	Hint    string `json:"hint"`
}

// AsWarning words a Hold that is not among a Snapshot's Causes.
func (h Hold) AsWarning() Message {
	return Message{Level: Warning, Text: h.String() + " is held: " + h.Message, Hint: h.Hint}
}
