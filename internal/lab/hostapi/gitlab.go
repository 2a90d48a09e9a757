package hostapi

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
)

// A namespace's ID is its place here, from 1.
var namespaces = []string{User, Organisation, Organisation + "/lab"}

// GitLab serves GitLab's API at /api/v4.
func GitLab(server *gitserver.Server) *API {
	a := newAPI(server)
	for pattern, handler := range map[string]func(request) answer{
		"GET /personal_access_tokens/self":         a.describeToken,
		"GET /user":                                func(request) answer { return answer{http.StatusOK, object{"id": 1, "username": User}} },
		"GET /groups/{path}":                       describeGroup,
		"POST /projects":                           a.createProject,
		"GET /projects/{repo}":                     func(r request) answer { return answer{http.StatusOK, project(r.name, r.repo)} },
		"GET /projects/{repo}/deploy_keys":         listGitLabKeys,
		"POST /projects/{repo}/deploy_keys":        a.addGitLabKey,
		"DELETE /projects/{repo}/deploy_keys/{id}": a.removeKey,
		"GET /projects/{repo}/merge_requests":      listMerges,
		"POST /projects/{repo}/merge_requests":     openMerge,
		"/":                                        func(request) answer { return answer{http.StatusNotFound, object{"error": "404 Not Found"}} },
	} {
		a.handle(pattern, message(http.StatusNotFound, "404 Project Not Found"), handler)
	}
	a.serve(dialect{
		prefix:      "/api/v4",
		unauthentic: message(http.StatusUnauthorized, "401 Unauthorized"),
		limit: func(header http.Header) answer {
			header.Set("Retry-After", strconv.Itoa(int(a.LimitedFor.Seconds())))
			return message(http.StatusTooManyRequests, "Retry later")
		},
	})
	return a
}

func (a *API) describeToken(request) answer {
	token := object{"active": true, "scopes": []string{"api"}, "expires_at": nil}
	if !a.Expiry.IsZero() {
		token["expires_at"] = a.Expiry.UTC().Format(time.DateOnly)
	}
	return answer{http.StatusOK, token}
}

func describeGroup(r request) answer {
	name := r.PathValue("path")
	i := slices.Index(namespaces, name)
	if i < 1 {
		return message(http.StatusNotFound, "404 Group Not Found")
	}
	return answer{http.StatusOK, object{"id": i + 1, "name": path.Base(name), "path": path.Base(name), "full_path": name}}
}

func project(name string, repo *Repository) object {
	described := object{"name": path.Base(name), "path_with_namespace": name, "http_url_to_repo": repo.URL, "ssh_url_to_repo": repo.SSHURL}
	if path.Dir(name) == User { // A group's project has no owner.
		described["owner"] = object{"username": User}
	}
	return described
}

func (a *API) createProject(r request) answer {
	id, _ := r.body["namespace_id"].(float64)
	if int(id) > len(namespaces) {
		return message(http.StatusNotFound, "404 Namespace Not Found")
	}
	name := namespaces[max(int(id), 1)-1] + "/" + cmp.Or(r.text("path"), r.text("name"))
	if a.Repositories[name] != nil {
		return message(http.StatusBadRequest, object{"name": []string{"has already been taken"}})
	}
	return a.create(name, r.text("visibility") == "public", project)
}

// gitLabPage also tells the next page's number in a header of its own.
func (r request) gitLabPage(items []object) answer {
	page := r.page(items, 20)
	if r.header.Get("Link") != "" {
		number, _ := strconv.Atoi(r.URL.Query().Get("page"))
		r.header.Set("X-Next-Page", strconv.Itoa(max(number, 1)+1))
	}
	return page
}

func gitLabKey(key Key) object {
	return object{"id": key.ID, "title": key.Title, "key": key.Key, "can_push": key.CanPush}
}

func listGitLabKeys(r request) answer {
	var keys []object
	for _, key := range r.repo.Keys {
		keys = append(keys, gitLabKey(key))
	}
	return r.gitLabPage(keys)
}

func (a *API) addGitLabKey(r request) answer {
	key, added := a.addKey(r, r.body["can_push"] == true)
	if !added {
		return message(http.StatusBadRequest, object{"deploy_key.fingerprint_sha256": []string{"has already been taken"}})
	}
	return answer{http.StatusCreated, gitLabKey(key)}
}

func (r request) mergeRequest(i int) object {
	pull := r.repo.Pulls[i]
	merge := object{
		"id": i + 1, "iid": i + 1, "web_url": fmt.Sprintf("https://%s/%s/-/merge_requests/%d", r.Host, r.name, i+1),
		"source_branch": pull.Branch, "target_branch": pull.Base, "source_project_id": 1, "target_project_id": 1,
	}
	if pull.FromFork {
		merge["source_project_id"] = 2
	}
	return merge
}

func listMerges(r request) answer {
	var merges []object
	for i, pull := range r.repo.Pulls {
		state := "opened"
		if pull.Closed {
			state = "closed"
		}
		if r.admits("state", state) && r.admits("source_branch", pull.Branch) && r.admits("target_branch", pull.Base) {
			merges = append(merges, r.mergeRequest(i))
		}
	}
	return r.gitLabPage(merges)
}

func openMerge(r request) answer {
	pull := Pull{Title: r.text("title"), Branch: r.text("source_branch"), Base: r.text("target_branch")}
	switch {
	case pull.Title == "" || pull.Branch == "" || pull.Base == "":
		return answer{http.StatusBadRequest, object{"error": "title, source_branch or target_branch is missing"}}
	case !r.addPull(pull):
		return message(http.StatusConflict, []string{"Another open merge request already exists for this source branch"})
	}
	return answer{http.StatusCreated, r.mergeRequest(len(r.repo.Pulls) - 1)}
}
