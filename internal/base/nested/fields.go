package nested

import "time"

// Fields is a part of an object, for code that reads many of its fields.
type Fields map[string]any

// Get reads a field of any type.
func (f Fields) Get(path ...string) any { return Value[any](map[string]any(f), path...) }

// Text reads a string.
func (f Fields) Text(path ...string) string { return Text(map[string]any(f), path...) }

// Texts reads the strings in a list.
func (f Fields) Texts(path ...string) []string { return Texts(map[string]any(f), path...) }

// Bool reads true or false.
func (f Fields) Bool(path ...string) bool { return Bool(map[string]any(f), path...) }

// Int reads a whole number.
func (f Fields) Int(path ...string) int64 { return Int(map[string]any(f), path...) }

// Map reads a mapping.
func (f Fields) Map(path ...string) Fields { return Map(map[string]any(f), path...) }

// Maps reads the mappings in a list.
func (f Fields) Maps(path ...string) (items []Fields) {
	for _, item := range Maps(map[string]any(f), path...) {
		items = append(items, item)
	}
	return items
}

// Time reads a timestamp.
func (f Fields) Time(path ...string) time.Time {
	parsed, _ := time.Parse(time.RFC3339, f.Text(path...))
	return parsed
}

// Condition finds one in a whole object's status.
func (f Fields) Condition(name string) Fields {
	for _, condition := range f.Maps("status", "conditions") {
		if condition.Text("type") == name {
			return condition
		}
	}
	return nil
}

// IsTrue reports whether a Condition holds.
func (f Fields) IsTrue() bool { return f.Text("status") == "True" }
