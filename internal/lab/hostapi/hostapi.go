// Package hostapi stands in for the parts of GitHub's and GitLab's REST APIs that
// manage repositories, deploy keys and pull requests, as their references describe
// them. It serves them in front of a gitserver, on which they take effect. Begin
// with GitHub or GitLab.
package hostapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
)

// The accounts: the user whom the server's Token belongs to, and an organisation
// or group. GitLab also has the subgroup Organisation/lab.
const (
	User         = "tester"
	Organisation = "home"
)

// Repository is what the API knows beside git.
type Repository struct {
	*gitserver.Repo
	Public bool
	Keys   []Key
	Pulls  []Pull
}

// Key is a deploy key.
type Key struct {
	ID         int
	Title, Key string
	CanPush    bool
}

// Pull is a pull request or a merge request.
type Pull struct {
	Title, Branch, Base string
	Closed, FromFork    bool
}

// API is one host's API.
type API struct {
	// Repositories may be read and changed while no request is under way.
	Repositories map[string]*Repository
	// Expiry is when the token is said to expire; never, if it is zero.
	Expiry time.Time
	// Calls lists the requests so far, as "METHOD path".
	Calls []string
	// Limited is the number of coming requests that meet a rate limit, which is
	// said to end after LimitedFor.
	Limited    int
	LimitedFor time.Duration

	server *gitserver.Server
	routes *http.ServeMux
	mu     sync.Mutex
	lastID int
}

// object is a JSON object.
type object = map[string]any

// answer is a status and a body.
type answer struct {
	status int
	body   any
}

func message(status int, text any) answer { return answer{status, object{"message": text}} }

// dialect is how a host answers before it looks at a request's path.
type dialect struct {
	prefix      string
	unauthentic answer
	limit       func(http.Header) answer
	decorate    func(http.Header)
}

func newAPI(server *gitserver.Server) *API {
	return &API{Repositories: map[string]*Repository{}, server: server, routes: http.NewServeMux()}
}

func (a *API) serve(d dialect) {
	a.server.Intercept(func(git http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasPrefix(r.URL.Path, d.prefix+"/") {
				git.ServeHTTP(w, r)
				return
			}
			a.mu.Lock()
			defer a.mu.Unlock()
			a.Calls = append(a.Calls, r.Method+" "+r.URL.EscapedPath())
			switch {
			case r.Header.Get("Authorization") != "Bearer "+a.server.Token:
				d.unauthentic.write(w)
			case a.Limited > 0:
				a.Limited--
				d.limit(w.Header()).write(w)
			default:
				if d.decorate != nil {
					d.decorate(w.Header())
				}
				http.StripPrefix(d.prefix, a.routes).ServeHTTP(w, r)
			}
		})
	})
}

func (an answer) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(an.status)
	if an.body != nil {
		_ = json.NewEncoder(w).Encode(an.body) // fails only if the client has gone
	}
}

// request is a call with its JSON body, and the repository that its path names.
type request struct {
	*http.Request
	header http.Header
	body   object
	name   string
	repo   *Repository
}

func (r request) text(field string) string {
	value, _ := r.body[field].(string)
	return value
}

// handle adds a route. One with {repo} in its pattern is not found without the repository.
func (a *API) handle(pattern string, notFound answer, handler func(request) answer) {
	a.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		call := request{Request: r, header: w.Header(), name: strings.TrimPrefix(r.PathValue("owner")+"/"+r.PathValue("repo"), "/")}
		for name, repo := range a.Repositories {
			if strings.EqualFold(name, call.name) { // The answer has the host's own spelling.
				call.name, call.repo = name, repo
			}
		}
		switch {
		case r.Method == http.MethodPost && json.NewDecoder(r.Body).Decode(&call.body) != nil:
			message(http.StatusBadRequest, "Problems parsing JSON").write(w)
		case call.repo == nil && r.PathValue("repo") != "":
			notFound.write(w)
		default:
			handler(call).write(w)
		}
	})
}

// page answers with one page of items, of at most 100, and links to the next.
func (r request) page(items []object, usualSize int) answer {
	query := r.URL.Query()
	size, err := strconv.Atoi(query.Get("per_page"))
	if err != nil {
		size = usualSize
	}
	number, _ := strconv.Atoi(query.Get("page"))
	size, number = min(size, 100), max(number, 1)
	from, to := min((number-1)*size, len(items)), min(number*size, len(items))
	if to < len(items) {
		query.Set("page", strconv.Itoa(number+1))
		path, _, _ := strings.Cut(r.RequestURI, "?")
		r.header.Set("Link", fmt.Sprintf(`<https://%s%s?%s>; rel="next"`, r.Host, path, query.Encode()))
	}
	return answer{http.StatusOK, append([]object{}, items[from:to]...)}
}

func (a *API) create(name string, public bool, describe func(string, *Repository) object) answer {
	repo, err := a.server.Create(name)
	if err != nil {
		return message(http.StatusInternalServerError, err.Error())
	}
	repo.SetPublic(public)
	a.Repositories[name] = &Repository{Repo: repo, Public: public}
	return answer{http.StatusCreated, describe(name, a.Repositories[name])}
}

// addKey reports whether the key is well-formed and new.
func (a *API) addKey(r request, canPush bool) (Key, bool) {
	public, _, _, _, err := ssh.ParseAuthorizedKey([]byte(r.text("key")))
	if err != nil || slices.ContainsFunc(r.repo.Keys, func(k Key) bool { return k.Key == r.text("key") }) {
		return Key{}, false
	}
	a.lastID++
	key := Key{ID: a.lastID, Title: r.text("title"), Key: r.text("key"), CanPush: canPush}
	r.repo.Keys = append(r.repo.Keys, key)
	if a.server.SetKey(public, gitserver.ReadOnly); canPush {
		a.server.SetKey(public, gitserver.ReadWrite)
	}
	return key, true
}

func (a *API) removeKey(r request) answer {
	i := slices.IndexFunc(r.repo.Keys, func(k Key) bool { return strconv.Itoa(k.ID) == r.PathValue("id") })
	if i < 0 {
		return message(http.StatusNotFound, "Not Found")
	}
	if public, _, _, _, err := ssh.ParseAuthorizedKey([]byte(r.repo.Keys[i].Key)); err == nil {
		a.server.SetKey(public, gitserver.None)
	}
	r.repo.Keys = slices.Delete(r.repo.Keys, i, i+1)
	return answer{status: http.StatusNoContent}
}

// addPull reports whether no request for the same branches was open.
func (r request) addPull(pull Pull) bool {
	if slices.ContainsFunc(r.repo.Pulls, func(p Pull) bool {
		return !p.Closed && !p.FromFork && p.Branch == pull.Branch && p.Base == pull.Base
	}) {
		return false
	}
	r.repo.Pulls = append(r.repo.Pulls, pull)
	return true
}

// admits applies a filter of the query, if it is there.
func (r request) admits(filter, value string) bool {
	return !r.URL.Query().Has(filter) || r.URL.Query().Get(filter) == value
}
