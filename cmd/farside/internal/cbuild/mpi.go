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
	"strings"
)

// frontFile is what a program preloads or links. It opens the layer: capi/mpi/loader/front.c tells how, and why.
const frontFile = "libfarside-mpi.so"

// mpiChoosers are the variables with which one and the same mpicc can be turned to another MPI.
var mpiChoosers = []string{"CRAY_MPICH_DIR", "I_MPI_ROOT", "MPICC_PROFILE", "MPICH_DIR", "OPAL_PREFIX"}

// An MPILayer is the source of the library that takes over MPI's one-sided calls. Each MPI needs its own build of it.
type MPILayer struct {
	sources fs.FS
	key     string // their fingerprint
}

// NewMPILayer returns the layer that these sources hold.
func NewMPILayer(sources fs.FS) (MPILayer, error) {
	key, err := fingerprint(sources)
	return MPILayer{sources, key}, err
}

// layerFile carries the version in its name, since the layer works only with the C library of the same sources.
func layerFile(key string) string { return "libfarside-mpi-" + key + ".so" }

func (l MPILayer) files() []string { return []string{layerFile(l.key), frontFile, checkFrontFile} }

// In reports whether the prefix holds a build of this layer.
func (l MPILayer) In(p Prefix) bool { return p.has(append(l.files(), libraryFile)...) }

// OtherVersionIn reports whether the prefix holds the layer of other sources.
func (l MPILayer) OtherVersionIn(p Prefix) bool { return p.has(frontFile) && !p.has(layerFile(l.key)) }

// Cached returns the prefix that holds the layer for an MPI, and builds it and the C library first if there is none.
// Every rank of a job calls it, so a layer that is there is found without running mpicc.
func (l MPILayer) Cached(ctx context.Context, mpicc string, progress io.Writer) (Prefix, error) {
	command, identity, err := findMPICC(mpicc)
	if err != nil {
		return "", err
	}
	library, err := cached(ctx, l.sources, l.key, progress)
	if err != nil {
		return "", err
	}
	e := entry{library + Prefix("-mpi-"+identity), "the MPI layer for " + strings.Join(command, " "), append(l.files(), libraryFile)}
	return e.Prefix, e.ensure(progress, func(work string, out Prefix) error {
		// A link, so that a program which uses OpenSHMEM too loads one library.
		target := filepath.Join("..", "..", filepath.Base(string(library)), "lib", libraryFile)
		return errors.Join(os.Symlink(target, out.join("lib", libraryFile)), l.build(ctx, command, work, out))
	})
}

// findMPICC returns the words of the command, and a word that changes if it comes to stand for another MPI.
func findMPICC(mpicc string) (command []string, identity string, err error) {
	if _, err := exec.LookPath(mpicc); err == nil || strings.TrimSpace(mpicc) == "" {
		command = []string{mpicc} // a path may have spaces
	} else {
		command = strings.Fields(mpicc)
	}
	if command[0], err = exec.LookPath(command[0]); err != nil {
		return nil, "", fmt.Errorf("the MPI layer is built with the program's own mpicc, which --mpicc names: %w", err)
	}
	if command[0], err = filepath.Abs(command[0]); err != nil {
		return nil, "", err
	}
	// Both names count: Debian's alternatives turn one path to either MPI, and Open MPI's wrappers are all one file.
	file, err := filepath.EvalSymlinks(command[0])
	if err != nil {
		return nil, "", err
	}
	info, err := os.Stat(file)
	if err != nil {
		return nil, "", err
	}
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%q %q %d %d", command, file, info.Size(), info.ModTime().Unix())
	for _, name := range mpiChoosers {
		_, _ = fmt.Fprintf(hash, " %q", os.Getenv(name))
	}
	return command, fmt.Sprintf("%x", hash.Sum(nil)[:8]), nil
}

// Install copies a build of the layer to another prefix, in place of any that is there.
func (l MPILayer) Install(to, from Prefix) error {
	for _, name := range l.files() {
		data, err := os.ReadFile(from.join("lib", name))
		if err != nil {
			return err
		}
		if err := writeFile(to.join("lib", name), data, 0o644); err != nil {
			return err
		}
	}
	layers, err := fs.Glob(os.DirFS(to.join("lib")), layerFile(strings.Repeat("[0-9a-f]", len(l.key))))
	for _, name := range layers {
		if name != layerFile(l.key) {
			err = errors.Join(err, os.Remove(to.join("lib", name)))
		}
	}
	return err
}

// Preload returns the value of LD_PRELOAD that adds the prefix's layer to those given.
// It comes last, so that a profiler among them sees each call first.
func (p Prefix) Preload(others string, check bool) (string, error) {
	path := p.join("lib", frontFile)
	if check {
		path = p.join("lib", checkFrontFile)
	}
	if strings.ContainsAny(path, ": ") {
		return "", fmt.Errorf("LD_PRELOAD cannot name %q, which has a space or a colon: choose another XDG_CACHE_HOME or --prefix", path)
	}
	var list []string
	for _, other := range strings.FieldsFunc(others, func(r rune) bool { return r == ':' || r == ' ' }) {
		if name := filepath.Base(other); name != frontFile && name != checkFrontFile {
			list = append(list, other)
		}
	}
	return strings.Join(append(list, path), ":"), nil
}
