// Package idle ends a connection whose peer has gone silent. A limit on the
// whole transfer would not do: a large repository on a slow line is fine.
package idle

import (
	"net"
	"time"
)

// Timeout is far above the five seconds between git's keep-alives.
const Timeout = time.Minute

// Conn fails once nothing has moved for Timeout.
type Conn struct{ net.Conn }

func (c Conn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(Timeout)) // If it fails, so does Read.
	return c.Conn.Read(p)
}

func (c Conn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(Timeout))
	return c.Conn.Write(p)
}
