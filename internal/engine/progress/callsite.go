package progress

import (
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
)

// Callers has room for the library's frames, and the user's above them.
type Callers [32]uintptr

// libraryPackages are those whose frames are not the user's, beside the ones under internal/.
var libraryPackages = []string{"wpool", "atomics", "shmem", "shmem/convey", "shmem/rpc", "pgas", "osc"}

const module = "github.com/farside/farside/"

// root is where the module's files were when it was compiled.
var root = func() string {
	_, file, _, _ := runtime.Caller(0)
	return strings.TrimSuffix(path.Dir(file), "internal/engine/progress")
}()

// isLibraryFile finds what a frame's name does not: a closure takes the name of the function that it was inlined into.
func isLibraryFile(file string) bool {
	dir, ours := strings.CutPrefix(path.Dir(file), root)
	return ours && (strings.HasPrefix(dir, "internal/") || slices.Contains(libraryPackages, dir))
}

// CallSiteOf finds the outermost call into the library, and the user's line that made it.
func CallSiteOf(callers []uintptr) (call, where string) {
	frames := runtime.CallersFrames(slices.Clone(callers))
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		name := strings.ReplaceAll(frame.Function, "[...]", "")
		pkg, _, _ := strings.Cut(strings.TrimPrefix(name, module), ".")
		inLibrary := strings.HasPrefix(name, module) && (strings.HasPrefix(pkg, "internal/") || slices.Contains(libraryPackages, pkg))
		inLibrary = inLibrary || strings.HasPrefix(frame.File, module+"capi/") // its package is main
		inLibrary = inLibrary || isLibraryFile(frame.File)
		switch last := name[strings.LastIndexByte(name, '.')+1:]; {
		case strings.HasPrefix(name, "runtime.") || strings.HasPrefix(name, "sync.") || strings.HasPrefix(name, "_cgoexp_"):
		case !inLibrary || strings.HasSuffix(frame.File, "_test.go"):
			return call, fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line)
		case last != "" && last[0] >= 'A' && last[0] <= 'Z':
			call = last
		}
	}
	return call, ""
}

// CallSite names the library call that the calling goroutine is in, and the user's line that made it.
func CallSite() (call, where string) {
	var callers Callers
	return CallSiteOf(callers[:runtime.Callers(2, callers[:])])
}
