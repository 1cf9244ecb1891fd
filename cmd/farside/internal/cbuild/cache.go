package cbuild

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// An entry is a directory of the cache, which appears whole or not at all.
type entry struct {
	Prefix
	what      string   // for people, such as "the C library"
	libraries []string // the files under lib that it must have, since a cleaner may have removed some
}

func (e entry) whole() bool { return e.has(e.libraries...) }

func (p Prefix) has(libraries ...string) bool {
	for _, name := range libraries {
		if _, err := os.Stat(p.join("lib", name)); err != nil {
			return false
		}
	}
	return true
}

// ensure builds the entry unless it is there. Build gets an empty directory to work in, and fills out.
//
// Any number of processes may call it at once: one builds, says so on progress, and the rest wait. The lock only saves
// work. On a shared file system whose locks are missing or do not span hosts, several build, and the first to finish wins.
func (e entry) ensure(progress io.Writer, build func(work string, out Prefix) error) error {
	if e.whole() {
		return nil
	}
	dir := string(e.Prefix)
	lock, held, err := lockFile(dir + ".lock")
	if err != nil {
		return fmt.Errorf("caching %s: %w", e.what, err)
	}
	defer func() { _ = lock.Close() }()
	if e.whole() {
		return nil
	}
	_, _ = fmt.Fprintf(progress, "farside: building %s, once, in %s\n", e.what, dir)
	host, _ := os.Hostname()
	work := dir + ".work-" + host
	if !held {
		work += fmt.Sprint("-", os.Getpid())
	}
	defer func() { _ = os.RemoveAll(work) }()
	out := Prefix(filepath.Join(work, "out"))
	err = errors.Join(os.RemoveAll(work), os.MkdirAll(out.join("lib"), 0o755)) // an interrupted build may have left it
	if err == nil {
		err = build(work, out)
	}
	if err == nil {
		err = e.publish(out)
	}
	if err != nil {
		return fmt.Errorf("building %s: %w", e.what, err)
	}
	return nil
}

func (e entry) publish(out Prefix) error {
	if os.Rename(string(out), string(e.Prefix)) == nil || e.whole() {
		return nil
	}
	// A damaged entry is in the way. Other hosts may be replacing it too, and NFS cannot empty a directory
	// whose files are open, so it is moved into the work directory in one step.
	aside := os.Rename(string(e.Prefix), string(out)+".damaged")
	if err := os.Rename(string(out), string(e.Prefix)); err != nil && !e.whole() {
		return errors.Join(aside, err)
	}
	return nil
}

// lockFile holds the lock until the file is closed or the process ends, if the file system has locks.
func lockFile(path string) (f *os.File, held bool, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, false, err
	}
	if f, err = os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644); err != nil {
		return nil, false, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(f.Fd()), unix.LOCK_EX)
	}
	return f, err == nil, nil
}
