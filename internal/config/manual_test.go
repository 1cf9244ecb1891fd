package config

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the table in docs/settings.md")

const manual = "../../docs/settings.md"

func TestManualIsCurrent(t *testing.T) {
	const begin, end = "-update -->\n", "<!-- End of the generated table"
	page, err := os.ReadFile(manual)
	require.NoError(t, err)
	before, rest, hasBegin := strings.Cut(string(page), begin)
	_, after, hasEnd := strings.Cut(rest, end)
	require.True(t, hasBegin && hasEnd, "the table's markers are missing")

	var rows strings.Builder
	rows.WriteString("\n| Key | Default | Values | Meaning |\n|---|---|---|---|\n")
	for _, e := range load(t, nil).All() {
		if e.Default != "" {
			e.Default = "`" + e.Default + "`"
		}
		fmt.Fprintf(&rows, "| `%s` | %s | %s | %s |\n", e.Name, e.Default, e.Accepts, e.Help)
	}
	want := before + begin + rows.String() + "\n" + end + after
	if *update {
		require.NoError(t, os.WriteFile(manual, []byte(want), 0o644))
		return
	}
	require.Equal(t, want, string(page), "run go test ./internal/config -update")
}

func TestManualQuotesRealErrors(t *testing.T) {
	page, err := os.ReadFile(manual)
	require.NoError(t, err)
	for _, mistake := range []string{"tcp.interfce=eth1", "shm.queue=1K"} {
		_, err := Parse(mistake)
		require.Error(t, err)
		require.Contains(t, string(page), err.Error())
	}
}
