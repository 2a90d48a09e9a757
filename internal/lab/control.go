package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
)

const (
	controlSocket = "control.sock"
	succeeded     = "done"
)

// Order is what scripts/lab.sh asks of the lab that it runs in.
type Order struct {
	// Verb is wipe, flash or trust.
	Verb string
	// Hosts has the numbers of the hosts to flash. None means all.
	Hosts []int
}

// serveOrders obeys one Order for each connection, and answers with the outcome.
func (r *rig) serveOrders() error {
	listener, err := net.Listen("unix", r.path(controlSocket))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	r.closers = append(r.closers, func() {
		cancel()
		_ = listener.Close()
		<-done
	})
	go func() {
		defer close(done)
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			outcome := succeeded
			if err := r.obey(ctx, conn); err != nil {
				outcome = err.Error()
			}
			_, _ = io.WriteString(conn, outcome)
			_ = conn.Close()
		}
	}()
	return nil
}

func (r *rig) obey(ctx context.Context, conn net.Conn) (err error) {
	var order Order
	if err := json.NewDecoder(conn).Decode(&order); err != nil {
		return err
	}
	r.hostsFailure.Store(nil)
	switch order.Verb {
	case "wipe":
		err = r.wipe(ctx)
	case "flash":
		err = r.flash(order.Hosts)
	case "trust":
		r.Hosts.Trust()
	}
	if failure := r.hostsFailure.Load(); failure != nil {
		return errors.Join(err, *failure)
	}
	return err
}

// Send has the lab that this process runs in carry out an order.
func Send(order Order) error {
	dir := os.Getenv("LAB_DIR")
	if dir == "" {
		return fmt.Errorf("%s works only inside `scripts/lab.sh exec`", order.Verb)
	}
	conn, err := net.Dial("unix", filepath.Join(dir, controlSocket))
	if err != nil {
		return fmt.Errorf("the lab in %s is not running: %w", dir, err)
	}
	defer func() { _ = conn.Close() }()
	if err := json.NewEncoder(conn).Encode(order); err != nil {
		return err
	}
	outcome, err := io.ReadAll(conn)
	if err == nil && string(outcome) != succeeded {
		return fmt.Errorf("the %s did not finish: %s", order.Verb, outcome)
	}
	return err
}
