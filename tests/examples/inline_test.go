package examples

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

// A conveyor's speed rests on this, and a small change to Send can undo it.
func TestSendInlinesInAUsersProgram(t *testing.T) {
	out, err := exec.Command("go", "build", "-gcflags=-m", "-ldflags=-s", "-o", os.DevNull, "../../examples/sort").CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Regexp(t, `sort/main\.go:\d+:\d+: inlining call to convey\.appendOr`, string(out))
}
