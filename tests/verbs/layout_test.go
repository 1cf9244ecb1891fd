package verbs

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/layout"
	"github.com/farside/farside/internal/testing/rig"
)

const (
	declarations = "../../internal/transport/verbs/ibv/abi.h"
	realHeader   = "#include <infiniband/verbs.h>\n"
)

var (
	constantLine = regexp.MustCompile(`^\tFS_(\w+) = `)
	structLine   = regexp.MustCompile(`^struct fs_(\w+) \{( // prefix)?$`)
	memberLine   = regexp.MustCompile(`^\t.*?(\w+)(?:\[\d+\])?;(?: +// is (\S+))?$`)
)

// factsOf returns what holds if header agrees with the library.
func factsOf(header string) (facts layout.Facts) {
	var name string
	for line := range strings.SplitSeq(header, "\n") {
		if m := constantLine.FindStringSubmatch(line); m != nil {
			facts.Add("(int)FS_%s == (int)IBV_%[1]s", m[1])
		} else if m := structLine.FindStringSubmatch(line); m != nil {
			name = m[1]
			switch {
			case name == "port_attr": // it has grown over the years
				facts.Add("sizeof(struct fs_port_attr) >= sizeof(struct ibv_port_attr)")
			case m[2] == "":
				facts.Add("sizeof(struct fs_%s) == sizeof(struct ibv_%[1]s)", name)
			}
		} else if m := memberLine.FindStringSubmatch(line); m != nil && !strings.HasPrefix(m[1], "skip") {
			ours, theirs := m[1], m[2]
			if theirs == "" {
				theirs = ours
			}
			facts.SameMember("fs_"+name, ours, "ibv_"+name, theirs)
		}
	}
	return facts
}

func TestDeclarationsMatchTheRealHeader(t *testing.T) {
	rig.Need(t, "verbs-header", layout.Compile(realHeader))
	header, err := os.ReadFile(declarations)
	require.NoError(t, err)

	facts := factsOf(string(header))
	require.Greater(t, len(facts), 250, "most of the header was not understood")
	require.NoError(t, facts.Check(realHeader, string(header)))

	moved := strings.Replace(string(header), "skip2[7]", "skip2[6]", 1)
	require.ErrorContains(t, facts.Check(realHeader, moved), "post_srq_recv", "the check would miss a member out of place")
}
