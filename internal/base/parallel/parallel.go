// Package parallel runs independent work side by side.
package parallel

import (
	"errors"
	"sync"
)

// All waits for every job, and returns all their errors in the order of the jobs.
func All(jobs ...func() error) error {
	errs := make([]error, len(jobs))
	var running sync.WaitGroup
	for i, job := range jobs {
		running.Go(func() { errs[i] = job() })
	}
	running.Wait()
	return errors.Join(errs...)
}
