package hostapi

import (
	"fmt"
	"net/http"
	"path"
	"strconv"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
)

// GitHub serves GitHub's API at /api/v3, as GitHub Enterprise Server does.
func GitHub(server *gitserver.Server) *API {
	a := newAPI(server)
	notFound := message(http.StatusNotFound, "Not Found")
	for pattern, handler := range map[string]func(request) answer{
		"GET /user":                              func(request) answer { return answer{http.StatusOK, object{"login": User}} },
		"GET /orgs/" + Organisation:              func(request) answer { return answer{http.StatusOK, object{"login": Organisation}} },
		"POST /user/repos":                       a.createAtGitHub(User),
		"POST /orgs/" + Organisation + "/repos":  a.createAtGitHub(Organisation),
		"GET /repos/{owner}/{repo}":              func(r request) answer { return answer{http.StatusOK, gitHubRepository(r.name, r.repo)} },
		"GET /repos/{owner}/{repo}/keys":         listGitHubKeys,
		"POST /repos/{owner}/{repo}/keys":        a.addGitHubKey,
		"DELETE /repos/{owner}/{repo}/keys/{id}": a.removeKey,
		"GET /repos/{owner}/{repo}/pulls":        listPulls,
		"POST /repos/{owner}/{repo}/pulls":       openPull,
		"/":                                      func(request) answer { return notFound },
	} {
		a.handle(pattern, notFound, handler)
	}
	a.serve(dialect{
		prefix:      "/api/v3",
		unauthentic: message(http.StatusUnauthorized, "Bad credentials"),
		limit: func(header http.Header) answer {
			header.Set("X-RateLimit-Remaining", "0")
			header.Set("X-RateLimit-Reset", strconv.FormatInt(time.Now().Add(a.LimitedFor).Unix(), 10))
			return message(http.StatusForbidden, "API rate limit exceeded")
		},
		decorate: func(header http.Header) {
			if !a.Expiry.IsZero() {
				header.Set("GitHub-Authentication-Token-Expiration", a.Expiry.UTC().Format(time.DateTime+" MST"))
			}
		},
	})
	return a
}

func invalid(fault string) answer {
	return answer{http.StatusUnprocessableEntity, object{"message": "Validation Failed", "errors": []object{{"code": "custom", "message": fault}}}}
}

func gitHubRepository(name string, repo *Repository) object {
	return object{
		"name": path.Base(name), "owner": object{"login": path.Dir(name)},
		"private": !repo.Public, "clone_url": repo.URL, "ssh_url": repo.SSHURL,
	}
}

func (a *API) createAtGitHub(owner string) func(request) answer {
	return func(r request) answer {
		name := owner + "/" + r.text("name")
		if a.Repositories[name] != nil {
			return invalid("name already exists on this account")
		}
		return a.create(name, r.body["private"] != true, gitHubRepository)
	}
}

func gitHubKey(key Key) object {
	return object{"id": key.ID, "title": key.Title, "key": key.Key, "read_only": !key.CanPush}
}

func listGitHubKeys(r request) answer {
	var keys []object
	for _, key := range r.repo.Keys {
		keys = append(keys, gitHubKey(key))
	}
	return r.page(keys, 30)
}

func (a *API) addGitHubKey(r request) answer {
	key, added := a.addKey(r, r.body["read_only"] != true)
	if !added {
		return invalid("key is already in use")
	}
	return answer{http.StatusCreated, gitHubKey(key)}
}

func (r request) gitHubPull(i int) object {
	pull, base := r.repo.Pulls[i], object{"id": 1, "full_name": r.name}
	source := base
	if pull.FromFork {
		source = object{"id": 2, "full_name": r.name + "-fork"}
	}
	return object{
		"html_url": fmt.Sprintf("https://%s/%s/pull/%d", r.Host, r.name, i+1),
		"head":     object{"ref": pull.Branch, "repo": source},
		"base":     object{"ref": pull.Base, "repo": base},
	}
}

func listPulls(r request) answer {
	var pulls []object
	for i, pull := range r.repo.Pulls {
		state := r.URL.Query().Get("state")
		if (state == "all" || pull.Closed == (state == "closed")) && r.admits("head", r.PathValue("owner")+":"+pull.Branch) && r.admits("base", pull.Base) {
			pulls = append(pulls, r.gitHubPull(i))
		}
	}
	return r.page(pulls, 30)
}

func openPull(r request) answer {
	pull := Pull{Title: r.text("title"), Branch: r.text("head"), Base: r.text("base")}
	switch {
	case pull.Title == "" || pull.Branch == "" || pull.Base == "":
		return invalid("title, head and base are required")
	case !r.addPull(pull):
		return invalid("A pull request already exists for " + pull.Branch)
	}
	return answer{http.StatusCreated, r.gitHubPull(len(r.repo.Pulls) - 1)}
}
