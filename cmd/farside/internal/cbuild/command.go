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
	cxxSuffixes    = []string{".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".CPP"}
	headerSuffixes = []string{".h", ".hh", ".hpp", ".hxx"}
	noLinkOptions  = []string{"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "-r"}
	// The word after one of these is its value, and no file to compile.
	valueOptions = []string{
		"-o", "-x", "-I", "-L", "-D", "-U", "-B", "-MF", "-MT", "-MQ", "-include", "-imacros", "-isystem", "-iquote", "-idirafter",
		"-isysroot", "--sysroot", "--param", "-Xassembler", "-Xpreprocessor", "-Xclang", "-target",
	}

	errStatic = errors.New("a program cannot be linked statically: the library must be apart from the executable, whose variables become symmetric")
)

// Command returns the compiler's command line for the user's arguments. The compiler is C++'s if cxx is set or
// a source file is C++. The variables SHMEM_CC and SHMEM_CXX name others.
func (p Prefix) Command(args []string, cxx bool) ([]string, error) {
	options, inputs := classify(args)
	has := func(wanted ...string) bool {
		return slices.ContainsFunc(options, func(option string) bool { return slices.Contains(wanted, option) })
	}
	cxx = cxx || slices.ContainsFunc(inputs, hasSuffix(cxxSuffixes))
	checkCompile, checkLink, args := p.takeCheck(args, cxx)
	command := slices.Concat(compiler(cxx), p.CompileFlags(), checkCompile, args)
	switch {
	case has(noLinkOptions...) || len(slices.DeleteFunc(inputs, hasSuffix(headerSuffixes))) == 0:
		return command, nil
	case has("-static", "-static-pie"):
		return nil, errStatic
	}
	return slices.Concat(command, checkLink, p.LinkFlags()), nil
}

// classify picks out the compiler's own options, and what it is given to compile or link.
func classify(args []string) (options, inputs []string) {
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case slices.Contains(valueOptions, arg):
			i++
		case arg == "-Xlinker":
			i++
			inputs = append(inputs, arg)
		case arg == "-" || !strings.HasPrefix(arg, "-") || strings.HasPrefix(arg, "-l"):
			inputs = append(inputs, arg)
		default:
			options = append(options, arg)
		}
	}
	return options, inputs
}

func hasSuffix(suffixes []string) func(string) bool {
	return func(file string) bool { return slices.Contains(suffixes, filepath.Ext(file)) }
}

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
