package launcher

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Resolve returns a [Program] path for name. A Go file, a package's directory or an import path is built with the
// go command, into the user's cache directory, where an unchanged program is not linked again.
// A file in the working directory that is not also in PATH gets a leading "./". Any other name is returned as it is.
func Resolve(ctx context.Context, name string) (string, error) {
	info, err := os.Stat(name)
	exists := err == nil
	abs, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	switch bare := !strings.Contains(name, "/"); {
	case strings.HasSuffix(name, ".go") && (!exists || !info.IsDir()):
		return build(ctx, filepath.Dir(abs), filepath.Base(abs), name, strings.TrimSuffix(filepath.Base(abs), ".go"))
	case bare && name != "." && name != ".." && onPath(name):
	case exists && info.IsDir():
		return build(ctx, abs, ".", name, filepath.Base(abs))
	case exists && bare:
		return "./" + name, nil
	case !exists && isImportPath(name):
		return build(ctx, filepath.Clean(strings.TrimSuffix(abs, name)), name, name, path.Base(name))
	}
	return name, nil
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

// build compiles target in dir. name is what the user wrote, and base is what the executable is called.
func build(ctx context.Context, dir, target, name, base string) (string, error) {
	slot, err := cacheSlot(dir, target)
	if err != nil {
		return "", fmt.Errorf("building %s: %w", name, err)
	}
	defer slot.Close()
	if strings.HasSuffix(target, ".go") {
		target = "./" + target
	}
	executable := filepath.Join(slot.Name(), base)
	// With -buildmode=exe the go command refuses a package that is not a program.
	cmd := exec.CommandContext(ctx, "go", "build", "-buildmode=exe", "-o", executable, target)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		if len(out) == 0 {
			return "", fmt.Errorf("building %s: %w", name, err)
		}
		return "", fmt.Errorf("building %s:\n%s", name, bytes.TrimSpace(out))
	}
	return executable, nil
}

// cacheSlot returns the directory for one program, locked until it is closed.
func cacheSlot(dir, target string) (*os.File, error) {
	root, err := os.UserCacheDir()
	if err != nil {
		if root = os.Getenv("GOCACHE"); root == "" {
			return nil, err
		}
	}
	root = filepath.Join(root, "farside", "go") // all that prune may touch
	key := sha256.Sum256(fmt.Appendf(nil, "%q", []string{dir, target, os.Getenv("GOFLAGS"), os.Getenv("CGO_ENABLED"), os.Getenv("GOARCH")}))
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
