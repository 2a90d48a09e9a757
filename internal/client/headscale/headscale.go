// Package headscale creates, looks up and expires pre-auth keys, and deletes
// nodes, through the HTTP API of Headscale. Start at Client.
package headscale

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Client talks to the server at URL, and sends APIKey to no other.
type Client struct{ URL, APIKey string }

// User is an account. The API writes its 64-bit IDs as strings.
type User struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	Email string `json:"email"`
}

func (u User) label() string { return cmp.Or(u.Name, u.Email) }

// Key is a pre-auth key. A zero Expiration means never.
type Key struct {
	ID         string    `json:"id"`
	User       User      `json:"user"`
	Key        string    `json:"key"`
	Reusable   bool      `json:"reusable"`
	Expiration time.Time `json:"expiration"`
}

// User finds an account by its name or its email address.
func (c Client) User(ctx context.Context, name string) (User, error) {
	var answer struct{ Users []User }
	if err := c.call(ctx, http.MethodGet, "user", nil, &answer); err != nil {
		return User{}, err
	}
	var others []string
	for _, user := range answer.Users {
		if user.Name == name || user.Email == name {
			return user, nil
		}
		others = append(others, "it has "+user.label())
	}
	return User{}, report.Errorf(report.Refused, "Headscale at %s has no user %q", c.URL, name).
		WithDetails(others...).WithHint("check --user, or create it with `headscale users create`")
}

// Lasts reports whether a user's key can log in any number of times until then.
func (c Client) Lasts(ctx context.Context, user User, key string, until time.Time) (bool, error) {
	listed, found, err := c.findKey(ctx, user, key)
	return found && listed.Reusable && listed.isValidAt(until), err
}

func (c Client) findKey(ctx context.Context, user User, key string) (Key, bool, error) {
	var answer struct{ PreAuthKeys []Key }
	// Servers before 0.28 require the user, and later ones ignore it.
	err := c.call(ctx, http.MethodGet, "preauthkey?user="+url.QueryEscape(user.ID), nil, &answer)
	listed, found := sets.Find(answer.PreAuthKeys, func(k Key) bool { return k.is(key) && k.User.ID == user.ID })
	return listed, found, err
}

// is allows for the server showing only the start of a key that it has hashed.
func (k Key) is(key string) bool {
	start, masked := strings.CutSuffix(k.Key, "***")
	return key != "" && (k.Key == key || masked && strings.HasPrefix(key, start))
}

func (k Key) isValidAt(moment time.Time) bool {
	return k.Expiration.IsZero() || k.Expiration.After(moment)
}

// createKey makes a reusable key.
func (c Client) createKey(ctx plan.WriteContext, user User, expiration time.Time) (Key, error) {
	var answer struct{ PreAuthKey Key }
	err := c.call(ctx, http.MethodPost, "preauthkey", struct {
		User       string    `json:"user"`
		Reusable   bool      `json:"reusable"`
		Expiration time.Time `json:"expiration"`
	}{user.ID, true, expiration.UTC()}, &answer)
	if err == nil && answer.PreAuthKey.Key == "" {
		err = c.notHeadscale()
	}
	return answer.PreAuthKey, err
}

func (c Client) expireKey(ctx plan.WriteContext, key Key) error {
	// Servers before 0.28 go by the user and the key, and later ones by the ID.
	return c.call(ctx, http.MethodPost, "preauthkey/expire", map[string]string{"id": key.ID, "user": key.User.ID, "key": key.Key}, new(struct{}))
}

const (
	maxAnswer = 16 << 20
	byHand    = "check that this is the address of your Headscale server, and that the server is up"
)

var transport = &http.Client{
	Timeout:       30 * time.Second,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func (c Client) call(ctx context.Context, method, resource string, body, answer any) error {
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.URL+"/api/v1/"+resource, &content)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+c.APIKey)
	request.Header.Set("Content-Type", "application/json")
	response, err := transport.Do(request)
	if err != nil {
		return report.Errorf(report.Failed, "cannot reach Headscale at %s: %w", c.URL, errors.Unwrap(err)).WithHint(byHand)
	}
	defer func() { _ = response.Body.Close() }()

	switch response.StatusCode {
	case http.StatusOK:
		if json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(answer) != nil {
			return c.notHeadscale()
		}
		return nil
	case http.StatusUnauthorized, http.StatusForbidden:
		return report.Errorf(report.Refused, "Headscale at %s rejects the API key (%s)", c.URL, response.Status).
			WithHint("it has expired or is for another server; make one with `headscale apikeys create`")
	}
	return report.Errorf(report.Failed, "Headscale at %s answers %s %s with %s", c.URL, method, request.URL.Path, response.Status).WithHint(byHand)
}

func (c Client) notHeadscale() error {
	return report.Errorf(report.Failed, "%s does not speak the API of Headscale", c.URL).WithHint(byHand)
}

const withdrawalTimeout = 10 * time.Second

// Order is a pre-auth key on its way into git. Its zero value has ordered none.
type Order struct {
	// Key is empty until the planned change has been made.
	Key    Key
	client Client
}

func keyRef(user User) report.Ref { return report.Ref{Kind: "HeadscaleKey", Name: user.label()} }

// Plan gives the change that creates the key.
func (o *Order) Plan(client Client, user User, expiration time.Time) *plan.Change {
	ref := keyRef(user)
	return &plan.Change{
		Title:  "Create a pre-auth key in Headscale for " + ref.Name,
		Writes: []report.Change{{Verb: report.Create, Ref: ref, Diff: "+reusable until " + expiration.Format(time.DateOnly) + "\n"}},
		Apply: func(ctx plan.WriteContext) (err error) {
			o.client = client
			o.Key, err = client.createKey(ctx, user, expiration)
			return err
		},
	}
}

// Withdraw expires a key that was created but has not reached git, and
// returns what it wrote.
func (o *Order) Withdraw(ctx plan.WriteContext) ([]report.Change, error) {
	if o.Key.Key == "" {
		return nil, nil
	}
	ctx, cancel := plan.WithTimeout(ctx, withdrawalTimeout)
	defer cancel()
	if err := o.client.expireKey(ctx, o.Key); err != nil {
		return nil, report.Errorf(report.Failed, "the new pre-auth key is not in git, and is still valid: %w", err).
			WithHint("end it with `headscale preauthkeys expire`; its ID is %s", o.Key.ID)
	}
	return []report.Change{{Verb: report.Delete, Ref: keyRef(o.Key.User)}}, nil
}
