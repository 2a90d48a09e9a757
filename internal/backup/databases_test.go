//go:build lab

package backup

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	sqliteImage   = "docker.io/keinos/sqlite3:3"
	postgresImage = "docker.io/library/postgres:15"
)

// sqliteWriter moves money between the rows of a database of so many KiB, and checkpoints often.
func sqliteWriter(rows int) string {
	return fmt.Sprintf(`cd /data; sqlite3 db "pragma journal_mode = wal; create table moves(id integer primary key);
		create table accounts(id integer primary key, balance, filler); create index balances on accounts(balance);
		with recursive n(i) as (select 1 union all select i + 1 from n where i < %d) insert into accounts select i, 0, randomblob(990) from n"
	touch ready
	{ echo "pragma wal_autocheckpoint = 100; pragma synchronous = off;"
		while sleep 0.02; do
			amount=$RANDOM
			echo "begin; update accounts set balance = balance + $amount, filler = randomblob(990) where id = $((RANDOM * 32767 %% %[1]d + 1));
				update accounts set balance = balance - $amount where id = $((RANDOM %% %[1]d + 1)); insert into moves default values; commit;"
		done
	} | sqlite3 -bail db`, rows)
}

// Each database's check prints "sound" and the number of its transactions.
var databases = []struct{ name, image, write, check string }{
	{
		"sqlite", sqliteImage, sqliteWriter(8000),
		`sqlite3 /data/db "select 'sound', count(*) from moves
			where (select * from pragma_integrity_check) = 'ok' and (select sum(balance) from accounts) = 0"`,
	},
	{
		"postgres", postgresImage,
		`export PGDATA=/data/pg PGUSER=postgres
		docker-entrypoint.sh postgres -c shared_buffers=1MB -c max_wal_size=32MB -c min_wal_size=32MB &
		until pg_isready -q; do sleep 0.5; done
		pgbench -qi
		while sleep 1; do psql -qc checkpoint; done &
		touch /data/ready
		pgbench --rate 40 --client 2 --time 9999`,
		`export PGDATA=/data/pg PGUSER=postgres
		rm /data/pg/postmaster.pid
		docker-entrypoint.sh postgres -c fsync=off & server=$!
		until pg_isready -q; do kill -0 $server; sleep 0.2; done
		pg_amcheck --install-missing --heapallindexed --relation 'pgbench*'
		psql -Atc "select 'sound', count(*) from pgbench_history having sum(delta) = (select sum(abalance) from pgbench_accounts)
			and sum(delta) = (select sum(tbalance) from pgbench_tellers) and sum(delta) = (select sum(bbalance) from pgbench_branches)"`,
	},
}

func (s *site) startDatabase(name, image, write string) {
	folder := s.app(name, image, write, "data")[0]
	s.awaitFile(filepath.Join(folder, "ready"))
}

func TestDatabasesUnderWritesRestoreSound(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.initCheaply(s.Store.Dir)
	for _, db := range databases {
		s.startDatabase(db.name, db.image, db.write)
	}
	rounds := 1
	if os.Getenv("SOAK") != "" {
		rounds = 20
	}
	transactions := map[string]int{}
	for round := range rounds {
		r, catalog := s.backUp(), s.catalog()
		for _, db := range databases {
			snapshot, _ := catalog.Of(db.name, "data").Latest()
			folder, name := s.restore(snapshot), fmt.Sprint(db.name, "-", round)
			s.Apply(fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {namespace: %s, name: %s}\nspec: {restartPolicy: Never, volumes: [{name: data, hostPath: {path: %s}}], "+
				"containers: [{name: check, image: %q, command: [sh, -ec, %q], volumeMounts: [{name: data, mountPath: /data}]}]}", Namespace, name, folder, db.image, db.check))
			lines, _ := s.logOf(metav1.ListOptions{FieldSelector: "metadata.name=" + name})
			_, after, _ := strings.Cut(strings.Join(lines, " "), "sound|")
			after, _, _ = strings.Cut(after, " ")
			count, _ := strconv.Atoi(after)
			paused := r.of(db.name, "data").PausedSeconds
			if count <= transactions[db.name] || paused == 0 {
				t.Fatalf("round %d: %s is not sound, or was not busy: %d transactions after %d, and a pause of %g s", round+1, db.name, count, transactions[db.name], paused)
			}
			t.Logf("round %d: %s is sound, with %d transactions, after a pause of %g s", round+1, db.name, count, paused)
			transactions[db.name] = count
			must(t, os.RemoveAll(folder))
		}
	}
	for _, db := range databases {
		if pod := s.awaitPod(db.name, metav1.ListOptions{}, corev1.PodRunning); pod.Status.ContainerStatuses[0].RestartCount > 0 {
			t.Errorf("%s did not survive its pauses", db.name)
		}
	}
}
