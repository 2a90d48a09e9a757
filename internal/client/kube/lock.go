package kube

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	leaseVersion  = "coordination.k8s.io/v1"
	leaseDuration = 10 * time.Second
	leaseRenewal  = 2 * time.Second
	// slowWrite is how long one write of the Lease may take.
	slowWrite = 15 * time.Second
)

var leaseRef = report.Ref{Kind: "Lease", Namespace: "kube-system", Name: "pilotlight"}

// Lock keeps other runs from writing until unlock is called, which works even
// after ctx has ended. It refuses while another run is alive, and waits out
// the Lease of one that was killed.
func (c *Client) Lock(ctx plan.WriteContext) (unlock func(), err error) {
	if err := clearAbandonedLease(ctx, c); err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // only a label
	holder := fmt.Sprintf("process %d on %s (%s)", os.Getpid(), host, rand.Text()[:6])

	// Renewals start before the Lease exists and overlap each other, so they
	// land at a steady pace however long one write takes.
	detached := context.WithoutCancel(ctx)
	renewing, stopRenewing := context.WithCancel(detached)
	var renewals sync.WaitGroup
	renewals.Go(func() {
		_ = wait.PollUntilContextCancel(renewing, leaseRenewal, false, func(context.Context) (bool, error) { // It ends only by unlock.
			renewals.Go(func() { renewLease(renewing, c, holder) })
			return false, nil
		})
	})
	unlock = sync.OnceFunc(func() {
		stopRenewing()
		renewals.Wait()
		releaseLease(detached, c, holder)
	})
	if err := createLease(ctx, c, holder); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// SweepLock removes the Lease of a run that was killed after its last write.
// A Lease that is in use, or out of reach, stays: it only delays the next writer.
func (c *Client) SweepLock(ctx plan.WriteContext) {
	if err := clearAbandonedLease(ctx, c); err != nil {
		c.events.Say(report.Debug, "%s is left alone: %v", leaseRef, err)
	}
}

// clearAbandonedLease deletes a Lease that stays unchanged for its duration.
// The time is measured here: a Pi's clock cannot be trusted, nor the Lease's
// timestamps with it.
func clearAbandonedLease(ctx context.Context, c *Client) error {
	lease, err := c.Get(ctx, leaseVersion, leaseRef)
	if lease == nil {
		return err
	}
	duration := leaseDuration
	if seconds := nested.Int(lease.Object, "spec", "leaseDurationSeconds"); seconds > 0 {
		duration = min(time.Duration(seconds)*time.Second, time.Minute)
	}
	c.events.Send(report.Message{
		Level: report.Info,
		Text:  fmt.Sprintf("%s holds the cluster's lock; waiting up to %s to see whether it still runs", holderOf(lease), duration),
	})

	version := lease.GetResourceVersion()
	watching, cancel := context.WithTimeout(ctx, duration)
	defer cancel()
	// A Lease that is released counts as a sign of life too: its holder wrote
	// while this run was planning, so the plan may be out of date.
	err = c.Await(watching, leaseVersion, leaseRef, func(now *unstructured.Unstructured) (bool, error) {
		return now == nil || now.GetResourceVersion() != version, nil
	})
	if err == nil {
		return lockHeld(lease)
	}
	if watching.Err() == nil || ctx.Err() != nil {
		return err
	}
	switch err := c.api.Delete(ctx, lease, client.Preconditions{ResourceVersion: &version}); {
	case apierrors.IsConflict(err):
		return lockHeld(lease)
	case err != nil && !absent(err):
		return failure("delete the abandoned", leaseRef, err)
	}
	return nil
}

func createLease(ctx context.Context, c *Client, holder string) error {
	now := metav1.NowMicro()
	err := c.api.Create(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: leaseRef.Namespace, Name: leaseRef.Name},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       &holder,
			LeaseDurationSeconds: new(int32(leaseDuration / time.Second)),
			AcquireTime:          &now,
			RenewTime:            &now,
		},
	}, client.FieldOwner(FieldManager))
	if err == nil {
		return nil
	}
	if !apierrors.IsAlreadyExists(err) {
		return failure("create", leaseRef, err)
	}
	// The Lease is ours if the first answer was lost and the request repeated.
	lease, err := c.Get(ctx, leaseVersion, leaseRef)
	if err != nil || holderOf(lease) == holder {
		return err
	}
	return lockHeld(lease)
}

// renewLease changes the Lease if it is holder's. A renewal that fails is made
// up for by the next.
func renewLease(ctx context.Context, c *Client, holder string) {
	ctx, cancel := context.WithTimeout(ctx, slowWrite)
	defer cancel()
	patch, _ := json.Marshal([]map[string]any{ // strings and a time always encode
		{"op": "test", "path": "/spec/holderIdentity", "value": holder},
		{"op": "replace", "path": "/spec/renewTime", "value": metav1.NowMicro()},
	})
	_ = c.api.Patch(ctx, Stub(leaseVersion, leaseRef), client.RawPatch(types.JSONPatchType, patch), client.FieldOwner(FieldManager))
}

// releaseLease deletes the Lease if it is holder's. One that stays behind only
// delays the next run.
func releaseLease(ctx context.Context, c *Client, holder string) {
	ctx, cancel := context.WithTimeout(ctx, slowWrite)
	defer cancel()
	lease, err := c.Get(ctx, leaseVersion, leaseRef)
	if holderOf(lease) == holder {
		err = c.api.Delete(ctx, lease, client.Preconditions{UID: new(lease.GetUID())})
	}
	if err != nil && !absent(err) {
		c.events.Say(report.Debug, "%s stays behind: %v", leaseRef, err)
	}
}

func holderOf(lease *unstructured.Unstructured) string {
	return cmp.Or(nested.Text(lease, "spec", "holderIdentity"), "another run")
}

func lockHeld(lease *unstructured.Unstructured) error {
	return report.Errorf(report.Refused, "another pilotlight command is changing this cluster").
		WithDetails(fmt.Sprintf("%s is held by %s", leaseRef, holderOf(lease))).
		WithHint("let it finish or stop it, then run this command again")
}
