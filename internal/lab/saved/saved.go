// Package saved gives tests a text file as editors and shells really save it.
package saved

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
)

// Ways turn clean text into a file's content. Each must be read as "clean" is.
var Ways = map[string]func(text string) string{
	"clean":            func(text string) string { return text },
	"CRLF":             crlf,
	"BOM":              func(text string) string { return "\ufeff" + text },
	"blank lines":      func(text string) string { return text + "\n\n  \n" },
	"no final newline": func(text string) string { return strings.TrimSuffix(text, "\n") },
	"Notepad":          Notepad,
	"PowerShell":       PowerShell,
}

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

// Notepad has a byte order mark, CRLF and trailing blank lines.
func Notepad(text string) string { return "\ufeff" + crlf(text+"\n\n") }

// PowerShell is what the > of Windows PowerShell writes: UTF-16 with CRLF.
func PowerShell(text string) string {
	encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf(text)) // It replaces what is invalid.
	return encoded
}
