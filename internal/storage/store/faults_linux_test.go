package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/bondkqml/bond/internal/base/fsync"
	"github.com/bondkqml/bond/internal/storage/store"
	"github.com/bondkqml/bond/internal/testing/is"
)

// A fault is what goes wrong with one call of a run.
type fault struct {
	name    string
	errno   syscall.Errno
	lasting bool // the later calls fail too, until the step ends
}

var faults = []fault{
	{"one error", syscall.EIO, false},
	{"no space until the step ends", syscall.ENOSPC, true},
}

// files are the contents of a store's directory.
type files map[string][]byte

func filesIn(dir string) files {
	found := files{}
	entries, _ := os.ReadDir(dir) // a run may fail before it has made one
	for _, entry := range entries {
		found[entry.Name()] = is.Must(os.ReadFile(filepath.Join(dir, entry.Name())))
	}
	return found
}

// A disk fails one of the calls for the files under root, and keeps what has been synced.
type disk struct {
	mu      sync.Mutex
	root    string
	dir     string // the store's, under root
	fault   fault
	left    int // calls until the one that fails
	failing bool
	struck  string // the call that failed, until the step ends
	killed  files  // as they were just before that call
	synced  files  // each file as it was when it was last synced
	listed  files  // the same, but only those that were there when the directory was last synced
}

func (d *disk) decide(call diskCall) syscall.Errno {
	d.mu.Lock()
	defer d.mu.Unlock()
	path, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", call.fd))
	if d.root == "" || !strings.HasPrefix(path, d.root) {
		return 0
	}
	if d.failing {
		return d.fault.errno
	}
	name := filepath.Base(path)
	// A new log is filled with zeros by 512 writes in one loop. The first and the last stand for all.
	fillsLog := name == store.LogName && !call.isSync() && call.offset > 0 && call.offset < 2<<20-block &&
		int64(call.offset) == is.Must(os.Stat(path)).Size()
	if !fillsLog {
		d.left--
	}
	if !fillsLog && d.left == 0 {
		d.failing = d.fault.lasting
		d.struck = fmt.Sprintf("call %d on %s", call.number, name)
		d.killed = filesIn(d.dir)
		return d.fault.errno
	}
	switch {
	case !call.isSync():
	case path == d.dir:
		d.listed = filesIn(d.dir)
	case filepath.Dir(path) == d.dir:
		d.synced[name] = is.Must(os.ReadFile(path))
	}
	return 0
}

// endStep lets the disk work again. It returns the call that failed, if it was in this step.
func (d *disk) endStep() (struck string, killed files) {
	d.mu.Lock()
	defer d.mu.Unlock()
	struck = d.struck
	d.struck = ""
	d.failing = false
	return struck, d.killed
}

// afterPowerCut returns the files with nothing that has not been synced.
func (d *disk) afterPowerCut() files {
	d.mu.Lock()
	defer d.mu.Unlock()
	left := files{}
	for name := range d.listed {
		if content, ok := d.synced[name]; ok {
			left[name] = content
		}
	}
	return left
}

// newScript returns writes, and nil where the store is closed and opened again. One value has
// the given size.
func newScript(large int) [][]store.Change {
	return [][]store.Change{
		{put("a", "1"), put("b", "1")},
		{put("a", "2"), put("c", strings.Repeat("c", 9000))},
		{put("b", "2"), put("large", strings.Repeat("l", large))},
		{put("a", "3"), deletion("large")},
		{deletion("b"), put("d", "1")},
		nil,
		{put("a", "4"), deletion("c")},
		{put("e", "1")},
	}
}

type state = map[string]string

func applied(before state, changes []store.Change) state {
	after := maps.Clone(before)
	for _, c := range changes {
		if c.Value == nil {
			delete(after, c.Key)
		} else {
			after[c.Key] = string(c.Value)
		}
	}
	return after
}

// A run goes through the script once, on a disk with one fault.
type run struct {
	*testing.T
	disk    *disk
	open    opener
	scratch string
	store   *store.Store

	acknowledged state
	doubtful     []state // what failed writes may have left, as the disk refused to undo them too
	struck       string
	looks        int // how many more steps are followed by crashes
}

// expect opens the files that a crash has left.
func (r *run) expect(crash string, left files, allowed ...state) {
	is.OK(r, os.RemoveAll(r.scratch))
	is.OK(r, os.Mkdir(r.scratch, 0o700))
	for name, content := range left {
		is.OK(r, os.WriteFile(filepath.Join(r.scratch, name), content, 0o600))
	}
	s, err := r.open(r.scratch, 0)
	if err != nil {
		r.Fatalf("after the failed %s and %s: %v", r.struck, crash, err)
	}
	defer s.Close()
	got := contents(s)
	if !slices.ContainsFunc(allowed, func(want state) bool { return maps.Equal(got, want) }) {
		r.Fatalf("after the failed %s and %s, the store has %.8q and not %.8q", r.struck, crash, got, allowed)
	}
}

// step does one thing that would make the changes, and then looks at what a crash would leave.
func (r *run) step(changes []store.Change, do func() error) (struck bool, err error) {
	before := r.acknowledged
	after := applied(before, changes)
	err = do()
	call, killed := r.disk.endStep()
	struck = call != ""
	if struck {
		r.struck = call
		r.looks = is.Scaled(2, 100)
		r.expect("a kill just before it", killed, before, after)
	}
	switch {
	case err == nil && changes != nil:
		r.acknowledged = after
		r.doubtful = nil
	case err == nil:
	case !struck || !errors.Is(err, store.ErrDisk) && !errors.Is(err, store.ErrFull):
		r.Fatalf("after the failed %s: %v", r.struck, err)
	case r.disk.fault.lasting:
		r.doubtful = append(r.doubtful, after)
	}
	if r.looks > 0 {
		r.looks--
		allowed := append([]state{r.acknowledged}, r.doubtful...)
		r.expect("a kill", filesIn(r.disk.dir), allowed...)
		r.expect("a power cut", r.disk.afterPowerCut(), allowed...)
	}
	return struck, err
}

func (r *run) start() {
	open := func() (err error) {
		r.store, err = r.open(r.disk.dir, 0)
		return err
	}
	struck, err := r.step(nil, open)
	if struck && err == nil && !strings.HasSuffix(r.struck, store.LogName) {
		r.Fatalf("the failed %s was not reported", r.struck)
	}
	if err != nil {
		is.OK(r, is.Err(r.step(nil, open)))
	}
}

func (r *run) play(script [][]store.Change) {
	r.start()
	for _, changes := range script {
		if changes == nil {
			_, _ = r.step(nil, r.store.Close) // step has judged the outcome
			r.start()
		} else {
			_, _ = r.step(changes, func() error { return r.store.Write(changes...) })
		}
		if got := contents(r.store); !maps.Equal(got, r.acknowledged) {
			r.Fatalf("after the failed %s, the store serves %.8q and not %.8q", r.struck, got, r.acknowledged)
		}
	}
	r.looks = 1
	_, _ = r.step(nil, r.store.Close)
}

// watch starts afresh in a new root, where the nth call will fail.
func (d *disk) watch(t *testing.T, f fault, nth int) {
	root := is.Must(filepath.EvalSymlinks(t.TempDir()))
	d.mu.Lock()
	defer d.mu.Unlock()
	d.root = root
	d.dir = filepath.Join(root, "data", "store")
	d.fault = f
	d.left = nth
	d.synced = files{}
	d.listed = nil
}

const asChild = "BOND_TEST_FAULTY_DISK"

// faultyDisk returns a disk only in a process of the test's own, since interception cannot be
// ended. Elsewhere it runs the test in such a process, and returns nil.
func faultyDisk(t *testing.T) *disk {
	const unavailable = "cannot intercept:"
	if os.Getenv(asChild) != "" {
		d := new(disk)
		if err := interceptDiskCalls(d.decide); err != nil {
			t.Skip(unavailable, err)
		}
		return d
	}
	child := exec.CommandContext(t.Context(), is.Must(os.Executable()), "-test.v", "-test.timeout=9m", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), asChild+"=1")
	output, err := child.CombinedOutput()
	t.Logf("%s", output)
	is.OK(t, err)
	if bytes.Contains(output, []byte(unavailable)) {
		is.Missing(t, "seccomp notification, as in Linux 5.19")
	}
	return nil
}

func TestEveryAcknowledgedStateSurvivesEachFailedWriteAndSync(t *testing.T) {
	d := faultyDisk(t)
	if d == nil {
		return
	}
	for name, open := range openers {
		// The large value makes the file grow, and does not fit in a log.
		script := newScript(map[string]int{"plain": 40_000, "logged": 2 << 20}[name])
		for _, f := range faults {
			t.Run(name+", "+f.name, func(t *testing.T) {
				scratch := t.TempDir()
				for nth := 1; ; nth++ {
					d.watch(t, f, nth)
					r := &run{T: t, disk: d, open: open, scratch: scratch, acknowledged: state{}}
					r.play(script)
					is.OK(t, os.RemoveAll(d.root))
					if r.struck == "" {
						t.Logf("%d calls failed in turn", nth-1)
						is.Equal(t, nth > 2*len(script), true)
						return
					}
				}
			})
		}
	}
}

func TestWriteFileReportsEachFailedSync(t *testing.T) {
	d := faultyDisk(t)
	if d == nil {
		return
	}
	for nth := 1; nth <= 2; nth++ { // the file, and then its directory
		d.watch(t, faults[0], nth)
		is.Failure(t, fsync.WriteFile(filepath.Join(d.root, "key"), []byte("text"), 0o600, true), syscall.EIO)
	}
}
