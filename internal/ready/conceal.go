package ready

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pilotlight-sh/pilotlight/internal/base/mask"
	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// concealer takes the values of Secrets out of a Snapshot, before anything else
// sees it. Flux's messages quote what a variable or a Helm value has put into an object.
type concealer struct {
	// read returns the values of a Secret, and none if it does not exist.
	read func(context.Context, report.Ref) ([]string, error)
	// known also keeps the values that a Secret had earlier in this run.
	known map[report.Ref]knownSecret
}

type knownSecret struct {
	values  []string
	changed time.Time
}

func newConcealer(read func(context.Context, report.Ref) ([]string, error)) *concealer {
	return &concealer{read: read, known: map[report.Ref]knownSecret{}}
}

// conceal edits s in place. It reads a Secret only for an object that has failed.
func (x *concealer) conceal(ctx context.Context, c cluster, s *report.Snapshot) {
	parents := map[report.Ref]report.Ref{}
	for _, listed := range s.Objects {
		parents[listed.Ref] = listed.Parent
	}
	for i, listed := range s.Objects {
		if listed.Health == report.Failing || strings.HasPrefix(listed.Message, optionalPrefix) {
			s.Objects[i].Message = x.filterFor(ctx, c, parents, listed.Ref)(listed.Message)
		}
	}
	for _, causes := range [][]report.Cause{s.Causes, s.Warnings} {
		for i, cause := range causes {
			if cause.Health != report.Failing {
				continue
			}
			filter := x.filterFor(ctx, c, parents, cause.Ref)
			causes[i].Message = filter(cause.Message)
			if causes[i].Hint = filter(cause.Hint); strings.HasPrefix(causes[i].Message, withheld) {
				causes[i].Hint, causes[i].Details = describe(cause.Ref), nil
			}
			for line, detail := range causes[i].Details {
				causes[i].Details[line] = filter(detail)
			}
		}
	}
}

const withheld = "it has failed, and the message is left out"

// filterFor returns what makes a message about ref safe to show.
func (x *concealer) filterFor(ctx context.Context, c cluster, parents map[report.Ref]report.Ref, ref report.Ref) func(string) string {
	uses := secretsBehind(c, parents, ref)
	if len(uses) == 0 {
		return func(message string) string { return message }
	}
	var values []string
	for _, use := range uses {
		known, err := x.valuesOf(ctx, c, use.secret)
		if err != nil {
			return func(string) string {
				return fmt.Sprintf("%s: it may quote a value of %s, which could not be read", withheld, use.secret)
			}
		}
		for _, value := range known {
			if use.asHelmValues {
				values = append(values, mask.Leaves(value)...)
			} else {
				values = append(values, value)
			}
		}
	}
	hidden := mask.Of(values...)
	return func(message string) string { return hidden.Text(mask.Quotations(message)) }
}

func (x *concealer) valuesOf(ctx context.Context, c cluster, ref report.Ref) ([]string, error) {
	known, read := x.known[ref]
	var changed time.Time
	if secret := c.get(ref); secret != nil {
		changed = secret.changed
	}
	if read && changed.Equal(known.changed) {
		return known.values, nil
	}
	values, err := x.read(ctx, ref)
	if err == nil {
		x.known[ref] = knownSecret{values: append(known.values, values...), changed: changed}
	}
	return x.known[ref].values, err
}

type secretUse struct {
	secret       report.Ref
	asHelmValues bool
}

// secretsBehind finds the Secrets whose values may have got into an object: its
// own inputs, and those of whatever applied it or them.
func secretsBehind(c cluster, parents map[report.Ref]report.Ref, ref report.Ref) (uses []secretUse) {
	seen := map[report.Ref]bool{none: true}
	for queue := []report.Ref{ref}; len(queue) > 0; queue = queue[1:] {
		if seen[queue[0]] {
			continue
		}
		seen[queue[0]], queue = true, append(queue, parents[queue[0]])
		o := c.get(queue[0])
		if o == nil {
			continue
		}
		queue = append(append(queue, o.owner), o.inputs...)
		for _, input := range o.inputs {
			if input.Kind == kindSecret {
				uses = append(uses, secretUse{secret: input, asHelmValues: o.ref.Kind == kindRelease})
			}
		}
	}
	return uses
}

// secretValues is the read of a concealer.
func (a *api) secretValues(ctx context.Context, ref report.Ref) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	secrets := a.whole.Resource(schema.GroupVersionResource{Version: "v1", Resource: "secrets"})
	secret, err := secrets.Namespace(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return slices.Collect(maps.Values(nested.Data(secret))), nil
}
