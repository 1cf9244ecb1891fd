package verbs

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/rig"
)

const declarations = "../../internal/transport/verbs/ibv/abi.h"

var (
	constantLine = regexp.MustCompile(`^\tFS_(\w+) = `)
	structLine   = regexp.MustCompile(`^struct fs_(\w+) \{( // prefix)?$`)
	memberLine   = regexp.MustCompile(`^\t.*?(\w+)(?:\[\d+\])?;(?: +// is (\S+))?$`)
)

// layoutAssertions returns C that compiles only if header agrees with the real one, and how many facts it checks.
func layoutAssertions(header string) (string, int) {
	var facts []string
	var name string
	for line := range strings.SplitSeq(header, "\n") {
		if m := constantLine.FindStringSubmatch(line); m != nil {
			facts = append(facts, fmt.Sprintf("(int)FS_%s == (int)IBV_%[1]s", m[1]))
		} else if m := structLine.FindStringSubmatch(line); m != nil {
			name = m[1]
			switch {
			case name == "port_attr": // it has grown over the years
				facts = append(facts, "sizeof(struct fs_port_attr) >= sizeof(struct ibv_port_attr)")
			case m[2] == "":
				facts = append(facts, fmt.Sprintf("sizeof(struct fs_%s) == sizeof(struct ibv_%[1]s)", name))
			}
		} else if m := memberLine.FindStringSubmatch(line); m != nil && !strings.HasPrefix(m[1], "skip") {
			ours, theirs := m[1], m[2]
			if theirs == "" {
				theirs = ours
			}
			facts = append(facts,
				fmt.Sprintf("offsetof(struct fs_%s, %s) == offsetof(struct ibv_%[1]s, %[3]s)", name, ours, theirs),
				fmt.Sprintf("sizeof(((struct fs_%s *)0)->%s) == sizeof(((struct ibv_%[1]s *)0)->%[3]s)", name, ours, theirs))
		}
	}
	source := "#include <infiniband/verbs.h>\n" + strings.Replace(header, "#pragma once", "", 1)
	for _, fact := range facts {
		source += fmt.Sprintf("_Static_assert(%s, %[1]q);\n", fact)
	}
	return source, len(facts)
}

func compile(source string) error {
	cc := exec.Command("cc", "-fsyntax-only", "-x", "c", "-")
	cc.Stdin = strings.NewReader(source)
	if out, err := cc.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

func TestDeclarationsMatchTheRealHeader(t *testing.T) {
	rig.Need(t, "verbs-header", compile("#include <infiniband/verbs.h>"))
	header, err := os.ReadFile(declarations)
	require.NoError(t, err)

	source, facts := layoutAssertions(string(header))
	require.Greater(t, facts, 250, "most of the header was not understood")
	require.NoError(t, compile(source))

	moved, _ := layoutAssertions(strings.Replace(string(header), "skip2[7]", "skip2[6]", 1))
	require.ErrorContains(t, compile(moved), "post_srq_recv", "the check would miss a member out of place")
}
