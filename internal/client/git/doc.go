// Package git reads and writes a git repository over HTTPS or SSH, all in
// memory: it runs no git program and leaves no file behind.
//
// Start with ParseURL and Clone. A Repository shows its branch's head as an
// fs.FS, Overlay shows that tree as it would be after some edits, and
// Repository.Push commits them. Auth is the credential for all of it, and
// converts to and from the Secret that Flux reads.
package git
