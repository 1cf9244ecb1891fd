package house

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/transport/providers"
)

// mayNameTransports are the packages that declare the transports and their settings, and those that choose one as a user does.
var mayNameTransports = []string{"internal/transport", "internal/config", "internal/testing", "examples", "bench", "tests"}

// channelSettings belong to the out-of-band channel, whatever carries the data.
var channelSettings = []string{"TCPInterface", "TCPPorts"}

// transportsNamed returns the imports, strings and settings by which a file names a transport.
func transportsNamed(t *testing.T, source []byte) (found []string) {
	file, err := parser.ParseFile(token.NewFileSet(), "", source, parser.SkipObjectResolution)
	require.NoError(t, err)
	// Package net has a network named tcp, for sockets that carry no operation.
	usesNet := slices.ContainsFunc(file.Imports, func(i *ast.ImportSpec) bool { return i.Path.Value == `"net"` })
	for node := range ast.Preorder(file) {
		for _, p := range providers.All() {
			switch node := node.(type) {
			case *ast.BasicLit:
				text, _ := strconv.Unquote(node.Value)
				if text == p.Name() && (text != "tcp" || !usesNet) || strings.HasPrefix(text, module+"/internal/transport/"+p.Name()) {
					found = append(found, text)
				}
			case *ast.SelectorExpr:
				pkg, _ := node.X.(*ast.Ident)
				setting := pkg != nil && pkg.Name == "config" && !slices.Contains(channelSettings, node.Sel.Name)
				if setting && strings.HasPrefix(strings.ToLower(node.Sel.Name), p.Name()) {
					found = append(found, "config."+node.Sel.Name)
				}
			}
		}
	}
	return found
}

func TestNothingAboveTheTransportsNamesOne(t *testing.T) {
	listing := run(t, root, nil, "go", "list", "-f", `{{.ImportPath}} {{join .GoFiles " "}} {{join .CgoFiles " "}}`, "./...")
	for line := range strings.Lines(listing) {
		fields := strings.Fields(line)
		pkg := strings.TrimPrefix(strings.TrimPrefix(fields[0], module), "/")
		if slices.ContainsFunc(mayNameTransports, func(p string) bool { return strings.HasPrefix(pkg+"/", p+"/") }) {
			continue
		}
		for _, name := range fields[1:] {
			source, err := os.ReadFile(filepath.Join(root, pkg, name))
			require.NoError(t, err)
			assert.Empty(t, transportsNamed(t, source), "%s/%s", pkg, name)
		}
	}
}

func TestEachWayToNameATransportIsFound(t *testing.T) {
	source := `package p; import "` + module + `/internal/transport/verbs"; var _, _, _ = "cma", config.ShmQueue, config.TCPPorts`
	assert.Equal(t, []string{module + "/internal/transport/verbs", "cma", "config.ShmQueue"}, transportsNamed(t, []byte(source)))
}

func TestTheInterfacesKnowNoTransport(t *testing.T) {
	assert.NotContains(t, run(t, root, nil, "go", "list", "-f", "{{.Imports}}", "./shmem/...", "./osc/...", "./pgas", "./wpool"), "internal/transport")
}
