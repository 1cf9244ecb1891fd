package cbuild

import (
	"bytes"
	"context"
	"errors"
	"os/exec"
	"slices"
	"strings"
)

// checkOption compiles a program so that the race checker sees its own loads and stores. The compiler instruments it
// as for ThreadSanitizer, and capi/checked/hooks.c takes the place of that tool's library.
const checkOption = "--check"

// checkedRoutines are the C library's whose accesses the hooks report. The compiler must not expand them in line.
var checkedRoutines = []string{"memcpy", "memmove", "memset", "mempcpy", "memcmp", "strlen", "strcpy", "strncpy"}

func (p Prefix) checkDir() string { return p.join("lib", "farside-check") }

// takeCheck returns the flags that checkOption stands for, if it is among the arguments, and the other arguments.
func (p Prefix) takeCheck(args []string, cxx bool) (compile, link, rest []string) {
	rest = without(args, []string{checkOption})
	if len(rest) == len(args) {
		return nil, nil, args
	}
	// A tail call would lose its line. The macros would make the program call what the hooks do not define.
	compile = []string{"-g", "-fsanitize=thread", "-fno-optimize-sibling-calls", "-U__SANITIZE_THREAD__", "-U_FORTIFY_SOURCE"}
	for _, name := range checkedRoutines {
		compile = append(compile, "-fno-builtin-"+name)
	}
	// An MPI program needs no libfarside.so of its own, which might not be the one that farside mpi wants.
	link = []string{"-Wl,--as-needed", p.checkDir() + "/hooks.o", "-Wl,--wrap=" + strings.Join(checkedRoutines, ",--wrap="), "-ldl"}
	if isClang(compiler(cxx)) {
		return append(compile, "-fno-sanitize-link-runtime"), link, rest
	}
	// GCC cannot be told to leave the tool's library out, so it is shown an empty one.
	compile = append(compile, "-Wno-tsan", "--param=tsan-instrument-func-entry-exit=0")
	return compile, append(link, "-B"+p.checkDir()+"/", "-L"+p.checkDir()), rest
}

// isClang asks, since a wrapper such as mpicc may stand for either compiler.
func isClang(compiler []string) bool {
	version, _ := exec.CommandContext(context.Background(), compiler[0], append(slices.Clone(compiler[1:]), "--version")...).Output()
	return bytes.Contains(version, []byte("clang"))
}

// buildHooks makes what a checked program is linked with.
func buildHooks(ctx context.Context, src string, out Prefix) error {
	dir := out.checkDir()
	if err := errors.Join(
		writeFile(dir+"/libtsan.a", []byte("!<arch>\n"), 0o644),
		writeFile(dir+"/libtsan_preinit.o", []byte("/* An empty script for the linker. */\n"), 0o644),
	); err != nil {
		return err
	}
	return compile(ctx, src, []string{defaultCC}, "-c", "-fno-builtin", "-o", dir+"/hooks.o", "capi/checked/hooks.c")
}

// checkFrontFile takes the place of [frontFile] under the race checker, and also takes MPI's messages and collectives.
const checkFrontFile = "libfarside-mpi-check.so"

// splitChecked takes the functions of capi/mpi/check.c out of the layer's, and returns the routines that they stand for.
func splitChecked(functions []string) (rest, checked []string) {
	for _, name := range functions {
		if routine, ok := strings.CutPrefix(name, "farside_checked_"); ok {
			checked = append(checked, routine)
		} else {
			rest = append(rest, name)
		}
	}
	return rest, checked
}

func checkFrontLists(routines, checked []string) string {
	header, _ := routineLists(routines, checked...)
	return header + "#define CHECKED_ROUTINES(X) X(" + strings.Join(checked, ") X(") + ")\n"
}

func without(names, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(unwanted, name) })
}
