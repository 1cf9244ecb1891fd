// Package cbuild builds the C library from the sources that the farside command carries, caches and installs it,
// and works out the compiler's command line for a program that uses it. It builds the MPI layer likewise.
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
	key, err := fingerprint(sources)
	if err != nil {
		return "", err
	}
	return cached(ctx, sources, key, progress)
}

// cached is [Cached] for a caller that has the sources' fingerprint.
func cached(ctx context.Context, sources fs.FS, key string, progress io.Writer) (Prefix, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("there is nowhere to cache the C library: %w", err)
	}
	libc, err := libcVersion(ctx)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "farside", "c", strings.Join([]string{runtime.GOARCH, libc, key}, "-"))
	e := entry{Prefix(dir), "the C library", []string{libraryFile}}
	return e.Prefix, e.ensure(progress, func(work string, out Prefix) error { return build(ctx, sources, work, out) })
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

func build(ctx context.Context, sources fs.FS, work string, out Prefix) error {
	src := filepath.Join(work, "src")
	if err := errors.Join(copyTree(src, sources, "."), copyTree(out.join("include"), sources, "capi/include")); err != nil {
		return err
	}
	if err := compileLibrary(ctx, src, out.join("lib", libraryFile)); err != nil {
		return err
	}
	if err := buildHooks(ctx, src, out); err != nil {
		return err
	}
	_ = os.Remove(out.join("lib", "libfarside.h")) // cgo's, and of no use to programs
	return out.linkAliases()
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
