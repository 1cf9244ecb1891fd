// Package gobuild builds the Go source that a user names in place of an executable.
package gobuild

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Resolve returns the executable that name stands for, as launcher.Resolve describes, and whether it had to be built.
// flags are for go build, and any path in them must be absolute.
func Resolve(ctx context.Context, name string, flags []string) (executable string, built bool, err error) {
	info, err := os.Stat(name)
	exists := err == nil
	here, err := os.Getwd()
	if err != nil && !filepath.IsAbs(name) {
		return "", false, err
	}
	abs, _ := filepath.Abs(name) // it fails only as Getwd does
	var s source
	switch bare := !strings.Contains(name, "/"); {
	case strings.HasSuffix(name, ".go") && (!exists || !info.IsDir()):
		if s = (source{filepath.Dir(abs), abs, strings.TrimSuffix(filepath.Base(abs), ".go")}); !inModule(s.dir) {
			s.dir = here
		}
	case bare && name != "." && name != ".." && onPath(name):
		return name, false, nil
	case exists && info.IsDir():
		s = source{abs, ".", filepath.Base(abs)}
	case exists && bare:
		return "./" + name, false, nil
	case !exists && isImportPath(name):
		s = source{here, name, path.Base(name)}
	default:
		return name, false, nil
	}
	if executable, err = s.build(ctx, flags); err != nil {
		return "", false, fmt.Errorf("building %s:%w", name, err)
	}
	return executable, true, nil
}

func inModule(dir string) bool {
	for ; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil || dir == "/" {
			return err == nil
		}
	}
}

func onPath(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}

// isImportPath reports a name that starts with a domain.
func isImportPath(name string) bool {
	first, _, more := strings.Cut(name, "/")
	return more && strings.Index(first, ".") > 0 && first[0] != '-'
}

// source is what to give the go command in which directory, and what to call the executable.
type source struct{ dir, target, base string }

// build's error starts with a space or, if it is the compiler's output, a new line.
func (s source) build(ctx context.Context, flags []string) (string, error) {
	slot, err := cacheSlot(append([]string{s.dir, s.target}, flags...))
	if err != nil {
		return "", fmt.Errorf(" %w", err)
	}
	defer slot.Close()
	executable := filepath.Join(slot.Name(), s.base)
	// With -buildmode=exe the go command refuses a package that is not a program.
	cmd := exec.CommandContext(ctx, "go", slices.Concat([]string{"build", "-buildmode=exe", "-o", executable}, flags, []string{s.target})...)
	cmd.Dir = s.dir
	out, err := cmd.CombinedOutput()
	switch {
	case err != nil && len(out) == 0:
		return "", fmt.Errorf(" %w", err)
	case err != nil:
		return "", fmt.Errorf("\n%s", bytes.TrimSpace(out))
	case len(flags) > 0:
		_, _ = os.Stderr.Write(out) // such as what -gcflags=-m asked for
	}
	return executable, nil
}

// cacheSlot returns the directory for one build, locked until it is closed.
func cacheSlot(build []string) (*os.File, error) {
	root, err := os.UserCacheDir()
	if err != nil {
		if root = os.Getenv("GOCACHE"); root == "" {
			return nil, err
		}
	}
	root = filepath.Join(root, "farside", "go") // all that prune may touch
	key := sha256.Sum256(fmt.Appendf(nil, "%q", append(build, os.Getenv("GOFLAGS"), os.Getenv("CGO_ENABLED"), os.Getenv("GOARCH"))))
	name := filepath.Join(root, fmt.Sprintf("%x", key[:8]))
	if err := os.MkdirAll(name, 0o700); err != nil {
		return nil, err
	}
	_ = os.Chtimes(name, time.Time{}, time.Now())
	prune(root)
	slot, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	_ = unix.Flock(int(slot.Fd()), unix.LOCK_EX) // some network file systems have no locks
	return slot, nil
}

// prune removes programs that have not been run for a while, as the go command does in its own cache.
func prune(root string) {
	const keep = 5 * 24 * time.Hour
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > keep {
			_ = os.RemoveAll(filepath.Join(root, entry.Name()))
		}
	}
}
