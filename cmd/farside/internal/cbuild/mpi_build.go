package cbuild

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	// A standard routine is one of C's, and has a second name that starts with PMPI.
	standardRoutine = regexp.MustCompile(`^MPIX?_[A-Z][a-z]`)
	// The others are Fortran's, and the hosts' internals that Fortran reaches.
	otherRoutine = regexp.MustCompile(`^(?i)[po]?mpii?_`)
	// The front takes these even if the layer does not, so that a program with the wrong MPI learns it at once.
	startingRoutines = []string{"MPI_Init", "MPI_Init_thread", "MPI_Session_init"}
)

// build compiles the layer, and then links it and its front, both of which need to know the routines that it defines.
func (l MPILayer) build(ctx context.Context, mpicc []string, work string, out Prefix) error {
	run := func(arguments ...[]string) error {
		return compile(ctx, work, mpicc, slices.Concat(arguments...)...)
	}
	files, err := fs.Glob(l.sources, "capi/mpi/*.c")
	if err == nil {
		err = copyTree(filepath.Join(work, "capi"), l.sources, "capi")
	}
	if err == nil {
		err = run([]string{"-c", "-Icapi/mpi", "-Icapi/include", "-Icapi/generated"}, files)
	}
	if err != nil {
		return err
	}
	var objects, routines []string
	for _, file := range files {
		object := strings.TrimSuffix(filepath.Base(file), ".c") + ".o"
		names, err := exportedRoutines(filepath.Join(work, object))
		if err != nil {
			return err
		}
		objects, routines = append(objects, object), append(routines, names...)
	}
	routines, checked := splitChecked(routines)
	header, wraps := routineLists(slices.Concat(without(routines, checked), checked))
	if err := os.WriteFile(filepath.Join(work, "routines.h"), []byte(header), 0o644); err != nil {
		return err
	}
	layer := out.join("lib", layerFile(l.key))
	if err := run([]string{"-shared", "-I.", "-o", layer, "capi/mpi/loader/host.c"}, objects, wraps, []string{"-Wl,-Bsymbolic-functions", "-ldl"}); err != nil {
		return err
	}
	needs, err := neededLibraries(layer)
	if err != nil {
		return err
	}
	about := define("LAYER_FILE", layerFile(l.key)) + define("LAYER_MPICC", strings.Join(mpicc, " ")) + define("LAYER_NEEDS", needs...)
	header, _ = routineLists(routines)
	for front, header := range map[string]string{frontFile: header, checkFrontFile: checkFrontLists(routines, checked)} {
		if err := os.WriteFile(filepath.Join(work, "routines.h"), []byte(header+about), 0o644); err != nil {
			return err
		}
		// The front is not mpicc's to link, which would add its MPI.
		err := compile(ctx, work, []string{defaultCC}, "-shared", "-I.", "-o", out.join("lib", front), "capi/mpi/loader/front.c", "-Wl,-soname,"+front, "-ldl")
		if err != nil {
			return err
		}
	}
	return nil
}

func compile(ctx context.Context, dir string, compiler []string, arguments ...string) error {
	cmd := exec.CommandContext(ctx, compiler[0], slices.Concat(compiler[1:], []string{"-fPIC", "-O2", "-pthread"}, arguments)...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, strings.TrimSpace(string(output)))
	}
	return nil
}

// routineLists returns the macros that list the routines by kind, and the linker's flags for the standard ones.
// It leaves out those that the front takes in another way.
func routineLists(routines []string, except ...string) (header string, wraps []string) {
	var standard, starting, other string
	for _, name := range without(routines, except) {
		switch {
		case standardRoutine.MatchString(name):
			standard += " X(" + name + ")"
			wraps = append(wraps, "-Wl,--wrap=P"+name)
		case otherRoutine.MatchString(name):
			other += " X(" + name + ")"
		}
	}
	for _, name := range without(startingRoutines, except) {
		if !slices.Contains(routines, name) {
			starting += " X(" + name + ")"
		}
	}
	return fmt.Sprintf("#define STANDARD_ROUTINES(X)%s\n#define STARTING_ROUTINES(X)%s\n#define OTHER_ROUTINES(X)%s\n", standard, starting, other), wraps
}

// define returns a macro that stands for a list of C strings. Every byte is escaped, so that any text stays text.
func define(macro string, texts ...string) string {
	literals := make([]string, len(texts))
	for i, text := range texts {
		for _, b := range []byte(text) {
			literals[i] += fmt.Sprintf(`\%03o`, b)
		}
	}
	return fmt.Sprintf("#define %s \"%s\"\n", macro, strings.Join(literals, `", "`))
}

func exportedRoutines(object string) (names []string, err error) {
	file, err := elf.Open(object)
	if err != nil {
		return nil, fmt.Errorf("reading what mpicc compiled: %w", err)
	}
	defer func() { _ = file.Close() }()
	symbols, err := file.Symbols()
	if errors.Is(err, elf.ErrNoSymbols) {
		return nil, nil
	}
	for _, s := range symbols {
		if s.Name == "__gnu_lto_slim" {
			return nil, errors.New("mpicc optimises at link time, which hides the layer's routines: add -fno-lto to --mpicc")
		}
		if s.Section != elf.SHN_UNDEF && elf.ST_TYPE(s.Info) == elf.STT_FUNC && elf.ST_BIND(s.Info) != elf.STB_LOCAL && elf.ST_VISIBILITY(s.Other) != elf.STV_HIDDEN {
			names = append(names, s.Name)
		}
	}
	return names, err
}

// neededLibraries returns the sonames that the layer links with, of which one is its MPI's.
func neededLibraries(layer string) ([]string, error) {
	file, err := elf.Open(layer)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	symbols, err := file.DynamicSymbols()
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return s.Name == "PMPI_Comm_rank" && s.Section != elf.SHN_UNDEF }) {
		return nil, errors.New("mpicc links its MPI statically, and only a shared library's calls can be taken over")
	}
	return file.ImportedLibraries()
}
