package examples

import (
	"debug/elf"
	"debug/gosym"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/scratch"
)

// A conveyor's speed rests on this, and a small change to Send can undo it.
func TestSendInlinesInAUsersProgram(t *testing.T) {
	out, err := exec.Command("go", "build", "-gcflags=-m", "-ldflags=-s", "-o", os.DevNull, "../../examples/sort").CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Regexp(t, `sort/main\.go:\d+:\d+: inlining call to convey\.appendOr`, string(out))
}

// The direct path's steps are declared two packages below the interfaces, where inlining is easily lost.
func TestTheDirectPathMakesNoCallsInAUsersProgram(t *testing.T) {
	for _, example := range []string{"examples/gups", "examples/stencil", "examples/linkedlist", "examples/ring"} {
		program, err := elf.Open(scratch.Build(t, example))
		require.NoError(t, err)
		defer program.Close()
		table, err := program.Section(".gopclntab").Data()
		require.NoError(t, err)
		symbols, err := gosym.NewTable(nil, gosym.NewLineTable(table, program.Section(".text").Addr))
		require.NoError(t, err)
		require.NotEmpty(t, symbols.Funcs)
		for _, function := range symbols.Funcs { // the linker drops one that is never called
			require.NotRegexp(t, `engine/direct\.\(\*View\)\.(Mapped|Awaited|At)$`, function.Name, example)
		}
	}
}
