// Package cbuild builds the C library from the sources that the farside command carries, caches and installs it,
// and works out the compiler's command line for a program that uses it.
package cbuild

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

const libraryFile = "libfarside.so"

// libraryAliases are the names that makefiles written for other implementations link with.
var libraryAliases = []string{"libsma.so", "liboshmem.so", "libshmem.so", "libopenshmem.so"}

// A Prefix is the absolute path of a directory with the headers under include, and the library under lib.
type Prefix string

func (p Prefix) join(parts ...string) string {
	return filepath.Join(string(p), filepath.Join(parts...))
}

// Cached returns the prefix that holds the library for these sources, and builds it first if there is none.
// Any number of processes may call it at once: one builds, says so on progress, and the rest wait.
func Cached(ctx context.Context, sources fs.FS, progress io.Writer) (Prefix, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("there is nowhere to cache the C library: %w", err)
	}
	key, err := fingerprint(sources)
	if err != nil {
		return "", err
	}
	libc, err := libcVersion(ctx)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "farside", "c", strings.Join([]string{runtime.GOARCH, libc, key}, "-"))
	if exists(dir) {
		return Prefix(dir), nil
	}
	lock, err := lockFile(dir + ".lock")
	if err != nil {
		return "", fmt.Errorf("caching the C library: %w", err)
	}
	defer func() { _ = lock.Close() }()
	if exists(dir) {
		return Prefix(dir), nil
	}
	_, _ = fmt.Fprintf(progress, "farside: building the C library, once, in %s\n", dir)
	return Prefix(dir), build(ctx, sources, dir)
}

func exists(dir string) bool {
	_, err := os.Stat(Prefix(dir).join("lib", libraryFile))
	return err == nil
}

// lockFile holds the lock until the file is closed or the process ends.
func lockFile(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(f.Fd()), unix.LOCK_EX)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("locking %s: %w", path, err), f.Close())
	}
	return f, nil
}

// eachFile visits the regular files under root, leaving out tests.
func eachFile(tree fs.FS, root string, visit func(name string, data []byte) error) error {
	return fs.WalkDir(tree, root, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == "testdata":
			return fs.SkipDir
		case !entry.Type().IsRegular() || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		data, err := fs.ReadFile(tree, name)
		if err != nil {
			return err
		}
		return visit(name, data)
	})
}

func fingerprint(sources fs.FS) (string, error) {
	hash := sha256.New()
	err := eachFile(sources, ".", func(name string, data []byte) error {
		_, _ = fmt.Fprintf(hash, "%s %d\n", name, len(data))
		_, err := hash.Write(data)
		return err
	})
	return fmt.Sprintf("%x", hash.Sum(nil)[:8]), err
}

// libcVersion returns a word such as glibc2.36. Systems that share a home directory cannot share the library,
// which does not load under an older glibc than it was built with.
func libcVersion(ctx context.Context) (string, error) {
	out, err := exec.CommandContext(ctx, "getconf", "GNU_LIBC_VERSION").Output()
	if err != nil {
		return "", fmt.Errorf("the C library needs glibc, and getconf GNU_LIBC_VERSION failed: %w", err)
	}
	return strings.Join(strings.Fields(string(out)), ""), nil
}

// copyTree copies the files under root to dir.
func copyTree(dir string, tree fs.FS, root string) error {
	return eachFile(tree, root, func(name string, data []byte) error {
		return writeFile(filepath.Join(dir, strings.TrimPrefix(name, root+"/")), data, 0o644)
	})
}

// writeFile replaces a file by renaming, so that programs which are running from the old one keep it.
func writeFile(path string, data []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	temporary := fmt.Sprintf("%s.%d", path, os.Getpid())
	err := os.WriteFile(temporary, data, mode)
	if err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary)
	}
	return err
}

// linkAliases gives the library its other names. A program that is linked with one of them records the real one.
func (p Prefix) linkAliases() (err error) {
	for _, alias := range libraryAliases {
		path := p.join("lib", alias)
		_ = os.Remove(path)
		err = errors.Join(err, os.Symlink(libraryFile, path))
	}
	return err
}

// build fills dir, which appears whole or not at all. The caller holds its lock.
func build(ctx context.Context, sources fs.FS, dir string) error {
	work := dir + ".work"
	defer func() { _ = os.RemoveAll(work) }()
	src, out := filepath.Join(work, "src"), Prefix(filepath.Join(work, "out"))
	err := errors.Join(os.RemoveAll(work), os.RemoveAll(dir)) // what an interrupted build, or a cleaner, has left
	if err == nil {
		err = errors.Join(copyTree(src, sources, "."), copyTree(out.join("include"), sources, "capi/include"))
	}
	if err == nil {
		err = compileLibrary(ctx, src, out.join("lib", libraryFile))
	}
	if err == nil {
		err = out.linkAliases()
	}
	if err == nil {
		_ = os.Remove(out.join("lib", "libfarside.h")) // cgo's, and of no use to programs
		err = os.Rename(string(out), dir)
	}
	if err != nil {
		return fmt.Errorf("building the C library: %w", err)
	}
	return nil
}

func compileLibrary(ctx context.Context, src, output string) error {
	goTool, err := exec.LookPath("go")
	if err != nil {
		return fmt.Errorf("it needs the go command: %w", err)
	}
	// The library's calls to itself need not go through its linkage table, and the others are bound at once, since
	// signal handlers make them. The script, which gold cannot read, lets the library choose when Go's runtime starts.
	const linkFlags = "-fuse-ld=bfd -Wl,-soname," + libraryFile + ",-Bsymbolic-functions,-z,now -Truntime.ld"
	cmd := exec.CommandContext(ctx, goTool, "build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-mod=readonly",
		"-ldflags=-w -extldflags '"+linkFlags+"'", "-o", output, "./capi")
	cmd.Dir = src
	// Under make, CC is likely to be the wrapper that is waiting for this build.
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=1", "GOWORK=off", "GOOS=linux", "GOARCH="+runtime.GOARCH, "CC="+defaultCC, "CXX="+defaultCXX)
	// The linker finds the script here, which spares its path two rounds of quoting.
	cmd.Env = append(cmd.Env, "LIBRARY_PATH="+strings.TrimSuffix(filepath.Join(src, "capi")+":"+os.Getenv("LIBRARY_PATH"), ":"))
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, strings.TrimSpace(string(out)))
	}
	return nil
}
