package house

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "add what is new in the public interface to its record")

var publicPackages = []string{".", "atomics", "launcher", "launcher/launchtest", "memhooks", "osc", "pgas", "shmem", "shmem/convey", "shmem/rpc", "wpool"}

const record = root + "/api/go.txt"

// The record has a line for everything that a program can depend on. Lines are only ever added.
func TestThePublicInterfaceOnlyGrows(t *testing.T) {
	text, err := os.ReadFile(record)
	require.NoError(t, err)
	recorded, current := slices.Collect(strings.Lines(string(text))), describeInterface(t)
	for _, line := range recorded {
		assert.True(t, slices.Contains(current, line), "removed or changed: %s", line)
	}
	if *update && !t.Failed() {
		require.NoError(t, os.WriteFile(record, []byte(strings.Join(current, "")), 0o644))
		return
	}
	for _, line := range current {
		assert.True(t, slices.Contains(recorded, line), "not recorded (go test ./tests/house -update): %s", line)
	}
}

func describeInterface(t *testing.T) (lines []string) {
	exports := map[string]string{}
	args := []string{"go", "list", "-export", "-deps", "-f", "{{.ImportPath}}={{.Export}}"}
	for _, pkg := range publicPackages {
		args = append(args, "./"+pkg)
	}
	for line := range strings.Lines(run(t, root, nil, args...)) {
		importPath, file, _ := strings.Cut(strings.TrimSpace(line), "=")
		exports[importPath] = file
	}
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(name string) (io.ReadCloser, error) { return os.Open(exports[name]) })
	for _, name := range publicPackages {
		pkg, err := packages.Import(path.Join(module, name))
		require.NoError(t, err)
		for _, id := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(id); object.Exported() {
				for _, line := range describe(object) {
					lines = append(lines, name+": "+line+"\n")
				}
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func spell(t types.Type) string { return types.TypeString(t, (*types.Package).Name) }

func describe(object types.Object) []string {
	switch o := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", o.Name(), spell(o.Type()), o.Val())}
	case *types.Func:
		return []string{"func " + o.Name() + signature(o.Signature())}
	case *types.TypeName:
		return describeType(o)
	default:
		return []string{"var " + o.Name() + " " + spell(o.Type())}
	}
}

// signature leaves out the parameters' names, which may change.
func signature(s *types.Signature) string {
	list := func(tuple *types.Tuple) string {
		var parts []string
		for v := range tuple.Variables() {
			parts = append(parts, spell(v.Type()))
		}
		return "(" + strings.Join(parts, ", ") + ")"
	}
	var prefix, variadic string
	for parameter := range s.TypeParams().TypeParams() {
		prefix += "[" + spell(parameter) + " " + spell(parameter.Constraint()) + "]"
	}
	if s.Variadic() {
		variadic = "..."
	}
	return prefix + list(s.Params()) + variadic + " " + list(s.Results())
}

func describeType(o *types.TypeName) (lines []string) {
	name := o.Name()
	if structure, ok := o.Type().Underlying().(*types.Struct); ok {
		lines = append(lines, "type "+name+" struct")
		for field := range structure.Fields() {
			if field.Exported() {
				lines = append(lines, "field "+name+"."+field.Name()+" "+spell(field.Type()))
			}
		}
	} else {
		lines = append(lines, "type "+name+" "+spell(o.Type().Underlying()))
	}
	for method := range types.NewMethodSet(types.NewPointer(o.Type())).Methods() {
		if f := method.Obj().(*types.Func); f.Exported() && len(method.Index()) == 1 {
			lines = append(lines, "method "+name+"."+f.Name()+signature(f.Signature()))
		}
	}
	return lines
}
