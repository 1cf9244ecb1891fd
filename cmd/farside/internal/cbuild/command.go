package cbuild

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const defaultCC, defaultCXX = "cc", "c++"

// CompileFlags returns what a compiler needs to find the headers.
func (p Prefix) CompileFlags() []string { return []string{"-I" + p.join("include"), "-pthread"} }

// LinkFlags returns what a compiler needs to link a program that finds the library when it runs.
func (p Prefix) LinkFlags() []string {
	// -Wl would split a path at its commas.
	return []string{"-L" + p.join("lib"), "-Xlinker", "-rpath", "-Xlinker", p.join("lib"), "-lfarside", "-lm"}
}

var (
	cxxSuffixes   = []string{".cc", ".cpp", ".cxx", ".c++", ".C"}
	noLinkOptions = []string{"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"}

	errStatic = errors.New("a program cannot be linked statically: the library must be apart from the executable, whose variables become symmetric")
)

// Command returns the compiler's command line for the user's arguments. The compiler is C++'s if cxx is set or
// a source file is C++. The variables SHMEM_CC and SHMEM_CXX name others.
func (p Prefix) Command(args []string, cxx bool) ([]string, error) {
	has := func(options ...string) bool {
		return slices.ContainsFunc(args, func(arg string) bool { return slices.Contains(options, arg) })
	}
	cxx = cxx || slices.ContainsFunc(args, func(arg string) bool { return isFile(arg) && slices.Contains(cxxSuffixes, filepath.Ext(arg)) })
	command := slices.Concat(compiler(cxx), p.CompileFlags(), args)
	switch {
	case has(noLinkOptions...) || !slices.ContainsFunc(args, isFile):
		return command, nil
	case has("-static", "-static-pie"):
		return nil, errStatic
	}
	return append(command, p.LinkFlags()...), nil
}

func isFile(arg string) bool { return arg == "-" || !strings.HasPrefix(arg, "-") }

func compiler(cxx bool) []string {
	variable, fallback := "SHMEM_CC", defaultCC
	if cxx {
		variable, fallback = "SHMEM_CXX", defaultCXX
	}
	if words := strings.Fields(os.Getenv(variable)); len(words) > 0 {
		return words
	}
	return []string{fallback}
}
