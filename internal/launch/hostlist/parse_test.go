package hostlist

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Whatever --hosts accepts is safe on a command line.
func FuzzParse(f *testing.F) {
	f.Add("a,b:4,user@c.example:2,[::1]:3")
	f.Fuzz(func(t *testing.T, text string) {
		l, err := Parse(text)
		if err != nil {
			return
		}
		require.NotEmpty(t, l.Hosts)
		for _, h := range l.Hosts {
			require.Regexp(t, `^[\w.:][\w.:@%-]*$`, h.Name)
		}
	})
}
