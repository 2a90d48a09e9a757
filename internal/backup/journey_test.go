//go:build lab

package backup

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	busybox = "docker.io/library/busybox:1.37"
	idle    = "exec sleep 9999"
)

func TestBackUpAndRestore(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.initCheaply(s.Store.Dir)
	s.run(t, "an idle volume", testIdle)
	s.run(t, "changes while restic reads", func(t *testing.T, s *site) { testChanges(t, s, "whole") })
	s.run(t, "changes in a large volume", func(t *testing.T, s *site) { testChanges(t, s, "large") })
	s.run(t, "too many files to list in a pause", testManyFiles)
	s.run(t, "a pod that is never paused", testNeverPaused)
	s.run(t, "no room for the copy", testNoRoomForTheCopy)
	s.run(t, "Secrets", testSecrets)
	s.run(t, "claims that fail", testFailingClaims)
	s.run(t, "faults of the store", testStoreFaults)
	s.run(t, "other stores", testOtherStores)
	s.run(t, "rebuilt empty, and a year later", testYear)
}

// fill gives a volume the files, names, owners and modes that are easily lost.
func (s *site) fill(folder string) {
	s.write(folder, map[string]string{
		"plain": "text", "empty": "", "a b/ c ": "spaces", "line\nbreak/\nnext": "1", `back\n\slash%s`: "2", "-rf": "3", "\xff\xfe": "4",
		"$(reboot) '\"": "5", "private/deep/key": "6", "gone/file": "7", "moved/file": "8", "becomes a link/file": "9", "becomes a folder": "10", "mapped": "before",
	})
	must(s.t, os.Symlink("/etc/passwd", filepath.Join(folder, "link")))
	must(s.t, syscall.Mkfifo(filepath.Join(folder, "fifo"), 0o640))
	must(s.t, syscall.Mknod(filepath.Join(folder, "socket"), syscall.S_IFSOCK|0o600, 0))
	for name, mode := range map[string]uint32{".": 0o2750, "private": 0o700, "private/deep/key": 0o400, "plain": 0o4755} {
		must(s.t, os.Chown(filepath.Join(folder, name), 999, 998))
		must(s.t, syscall.Chmod(filepath.Join(folder, name), mode))
		must(s.t, os.Chtimes(filepath.Join(folder, name), time.Time{}, time.Unix(1e9, 0)))
	}
}

func testIdle(t *testing.T, s *site) {
	folder := s.app("idle", busybox, idle, "data", "empty")[0]
	defer s.retire("idle")
	s.fill(folder)
	want := describe(t, folder)
	r := s.backUp()
	if got := r.of("idle", "data"); got.State != Saved || got.PausedSeconds != 0 || got.LastGood.IsZero() || r.of("idle", "empty").State != Saved {
		t.Fatalf("got %+v", r)
	}
	wantSame(t, describe(t, folder), want)
	s.Eventually("the CronJob to count the run", func() error {
		cronJob, err := s.kube.BatchV1().CronJobs(Namespace).Get(t.Context(), CronJob, metav1.GetOptions{})
		if err == nil && cronJob.Status.LastSuccessfulTime == nil {
			err = errors.New("it has no last success")
		}
		return err
	})

	writes := len(s.Store.Writes())
	snapshot := s.latest("idle", "data")
	restored := s.restore(snapshot)
	wantSame(t, describe(t, restored), want)
	must(t, ReadVerify(s.do(s.store.Verify(VerifyOptions{ReadOnly: true}))))

	s.write(restored, map[string]string{"plain": "newer", "extra/file": "newer"})
	newer := describe(t, restored)
	options := RestoreOptions{Snapshot: snapshot, Target: into(restored)}
	if got, err := ReadRestore(s.do(s.store.Restore(options))); err != nil || !got.Occupied || got.Touched {
		t.Errorf("over data: %+v, %v", got, err)
	}
	if got := s.Store.Writes()[writes:]; len(got) > 0 {
		t.Errorf("reading wrote %v", got)
	}
	options.Replace = &Replacement{Cluster: snapshot.Cluster, ClusterName: "home", ClaimUID: snapshot.ClaimUID, VolumeUID: snapshot.VolumeUID}
	options.Snapshot.Room = 1 << 50
	got, err := ReadRestore(s.do(s.store.Restore(options)))
	if wantCause(t, err, NoRoom); got.Touched {
		t.Error("a snapshot that is too large touched the volume")
	}
	wantSame(t, describe(t, restored), newer)

	options.Snapshot = snapshot
	got, err = ReadRestore(s.do(s.store.Restore(options)))
	must(t, err)
	wantSame(t, describe(t, restored), want)
	all := s.catalog().Of("idle", "data")
	if latest, _ := all.Latest(); latest.ID != snapshot.ID || all[len(all)-1].ID != got.Before {
		t.Fatalf("after replacing, and saving %q: %+v", got.Before, all)
	}
	wantSame(t, describe(t, s.restore(all[len(all)-1])), newer)
}

func testChanges(t *testing.T, s *site, size string) {
	if size == "large" {
		s.install("whole_entries=20000", "whole_entries=5")
		defer s.install()
	}
	folder := s.app(size, busybox, idle, "data")[0]
	defer s.retire(size)
	s.fill(folder)
	// The page is dirty before the backup starts, so by itself the next write would change no timestamp.
	file, err := os.OpenFile(filepath.Join(folder, "mapped"), os.O_RDWR, 0)
	must(t, err)
	mapped, err := syscall.Mmap(int(file.Fd()), 0, 6, syscall.PROT_WRITE, syscall.MAP_SHARED)
	must(t, err)
	defer func() { _, _ = syscall.Munmap(mapped), file.Close() }()
	copy(mapped, "dirty.")

	change := s.Command("sh", "-ec", `rm -r gone becomes*; mv moved 'a b/moved'; ln -s /etc 'becomes a link'; mkdir 'becomes a folder'
		printf 6 >private/deep/key; printf X | tee line*/* back*; echo new >'becomes a folder/new'; chmod 600 empty; printf TEXT >plain; touch -d @1000000000 plain`).Dir(folder)
	read, release := s.holdRequest("PUT /snapshots/", 2) // The first has the Secrets.
	job := s.startBackup(NowOptions{})
	s.await("the live snapshot", read)
	copy(mapped, "after.")
	change.Expect(0)
	release()
	must(t, s.reportOf(job).Err())

	snapshot := s.latest(size, "data")
	if (snapshot.Base != "") != (size == "large") {
		t.Errorf("its base is %q", snapshot.Base)
	}
	wantSame(t, describe(t, s.restore(snapshot)), describe(t, folder))
	if left, _ := filepath.Glob(filepath.Join(folder, "../.pilotlight-backup/*")); len(left) > 0 {
		t.Errorf("the copy is still there: %v", left)
	}
}

func (s *site) await(what string, done <-chan struct{}) {
	s.t.Helper()
	s.Eventually(what, func() error {
		select {
		case <-done:
			return nil
		default:
			return errors.New("not yet")
		}
	})
}

func testSecrets(t *testing.T, s *site) {
	// More than one pad's worth.
	large := make([]byte, maxPad)
	_, _ = rand.Read(large)
	secret, err := s.kube.CoreV1().Secrets("default").Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "db", Annotations: map[string]string{"meta.helm.sh/release-name": "db"}},
		Data:       map[string][]byte{"password": []byte("hunter2"), "large": large},
	}, metav1.CreateOptions{})
	must(t, err)
	defer s.Kubectl("delete", "secret", "db")
	s.backUp()

	snapshot, _ := s.catalog().LatestSecrets()
	var logs [][]string
	got, err := s.store.Secrets(snapshot, func(task Task) ([]string, error) {
		logs = append(logs, s.do(task))
		return logs[len(logs)-1], nil
	})
	must(t, err)
	if len(got) != 1 || !maps.EqualFunc(got[0].Data, secret.Data, slices.Equal) || !maps.Equal(got[0].Annotations, secret.Annotations) || len(logs) != 2 {
		t.Errorf("%d Jobs brought %d Secrets, or not as they were", len(logs), len(got))
	}
	// 1f8b08 starts a gzip stream.
	if log := fmt.Sprint(logs); strings.Contains(log, base64.StdEncoding.EncodeToString([]byte("hunter2"))) || strings.Contains(log, `"sealed":"1f8b0800`) {
		t.Error("the log has the Secrets in the clear")
	}
}

func testFailingClaims(t *testing.T, s *site) {
	folders := s.app("mixed", busybox, idle, "fine", "half", "held")
	defer s.retire("mixed")
	s.write(folders[1], map[string]string{Marker: ""})
	s.Kubectl("annotate", "pvc", "held", "-n", "mixed", RestoringAnnotation+"=true")
	missing := s.app("missing", busybox, idle, "data")[0]
	defer s.retire("missing")
	must(t, os.Remove(missing))

	r := s.reportOf(s.startBackup(NowOptions{}))
	for claim, want := range map[[2]string]string{
		{"mixed", "fine"}: "saved ", {"mixed", "half"}: "failed unfinished-restore", {"mixed", "held"}: "skipped restoring",
		{"missing", "data"}: "failed worker", {"idle", "data"}: "skipped opted-out",
	} {
		if got := r.of(claim[0], claim[1]); string(got.State)+" "+string(got.Reason) != want {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
	if detail := r.of("missing", "data").Detail; !strings.Contains(detail, missing) {
		t.Errorf("the missing folder is not named: %s", detail)
	}
	if census, _ := s.catalog().LatestSecrets(); !slices.Contains(census.Has, "missing/data") || !slices.Contains(census.Has, "mixed/held") ||
		!slices.Contains(census.LeftAlone, "idle/data") || slices.Contains(census.Has, "idle/data") {
		t.Errorf("the store says that the cluster had %v, and left %v alone", census.Has, census.LeftAlone)
	}
	configMaps, err := s.kube.CoreV1().ConfigMaps(Namespace).List(t.Context(), metav1.ListOptions{})
	must(t, err)
	if last := Reports(configMaps.Items)[0]; last.Run != r.Run || last.Err() == nil {
		t.Errorf("the cluster's last report is %+v", last)
	}
}

func testStoreFaults(t *testing.T, s *site) {
	with := func(key, value string) Store {
		values := maps.Clone(s.store.Values)
		values[key] = []byte(value)
		return Store{Values: values}
	}
	probe := func(store Store) (Probe, error) { return ReadProbe(s.do(store.Probe(ProbeOptions{}))) }
	if got, err := probe(s.store); err != nil || !got.Exists || len(got.Catalog.Clusters()) != 1 {
		t.Errorf("the store: %+v, %v", got, err)
	}
	if got, err := probe(with(RepositoryKey, s.store.Address()+"/other")); err != nil || got.Exists {
		t.Errorf("an empty store: %+v, %v", got, err)
	}
	for want, store := range map[Cause]Store{
		WrongPassword: with(PasswordKey, "wrong"), Denied: with("AWS_SECRET_ACCESS_KEY", "wrong"), SameDisk: with(RepositoryKey, "/mnt/nas"),
	} {
		_, err := probe(store)
		wantCause(t, err, want)
	}

	s.Store.Stop()
	_, err := ReadCatalog(s.do(Store{Values: s.store.Values, Patience: time.Second}.List()))
	wantCause(t, err, Unreachable)
	must(s.t, s.Store.Start())

	s.Store.SetFull(true)
	wantCause(t, s.reportOf(s.startBackup(NowOptions{})).Err(), StoreFull)
	s.Store.SetFull(false)

	config := filepath.Join(s.Store.Dir, "config")
	must(t, os.Rename(config, config+"~"))
	wantCause(t, s.reportOf(s.startBackup(NowOptions{})).Err(), NoRepository)
	must(t, os.Rename(config+"~", config))

	packs, _ := filepath.Glob(filepath.Join(s.Store.Dir, "data/*/*"))
	pack, err := os.ReadFile(packs[0])
	must(t, err)
	must(t, os.WriteFile(packs[0], append([]byte{^pack[0]}, pack[1:]...), 0o644))
	wantCause(t, ReadVerify(s.do(s.store.Verify(VerifyOptions{}))), Damaged)
	must(t, os.WriteFile(packs[0], pack, 0o644))
}

// The nights of a year are in TestAYearOfBackupsOfAnEmptyVolume. Here restic really forgets and prunes.
func testYear(t *testing.T, s *site) {
	good := s.latest("idle", "data")
	want := describe(t, s.restore(good))
	s.Wipe()
	s.install()
	folder := s.app("idle", busybox, idle, "data")[0]
	s.write(folder, map[string]string{"fresh.db": "nothing"})
	s.backUp()
	empty := s.latest("idle", "data")

	tags := fmt.Sprintf("pilotlight,kind=volume,good,claim=idle/data,cluster=%s,born=%s,claim-uid=%s,volume-uid=%s",
		empty.Cluster, empty.ClusterBorn.Format(time.RFC3339), empty.ClaimUID, empty.VolumeUID)
	for month := 2; month <= 12; month++ {
		s.Restic(password, "backup", "--no-cache", "--time", time.Now().AddDate(0, 0, month*31).Format(time.DateTime), "--tag", tags, folder).Expect(0)
	}
	s.install("$run; now)", "$run; now + 400 * 86400)")
	s.backUp()

	all := s.catalog()
	if kept := all.From(empty.Cluster).Of("idle", "data"); len(kept) != 8 {
		t.Errorf("seven of the year's snapshots and this run's should be left: %+v", kept)
	}
	latest, _ := all.Of("idle", "data").Latest()
	if passed, _ := all.Passed(latest); passed.ID != good.ID || len(all.Rivals()) > 0 {
		t.Errorf("the earlier data is %q, not %q; rivals: %v", passed.ID, good.ID, all.Rivals())
	}
	wantSame(t, describe(t, s.restore(good)), want)
}
