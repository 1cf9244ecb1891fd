package ofi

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

const (
	declarations = "../../internal/transport/ofi/fi/abi.h"
	realHeaders  = `#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
`
)

var (
	constantLine = regexp.MustCompile(`^#define FS_(\w+) `)
	structLine   = regexp.MustCompile(`^struct fs_(\w+) \{(?: // (prefix|padded))?$`)
	memberLine   = regexp.MustCompile(`^\t(?:.*?\(\*(\w+)\)\(.*|.*?(\w+)(?:\[\d+\])?);$`)
)

// layoutAssertions returns C that compiles only if header agrees with the real ones, and how many facts it checks.
func layoutAssertions(header string) (string, int) {
	var facts []string
	var name string
	for line := range strings.SplitSeq(header, "\n") {
		if m := constantLine.FindStringSubmatch(line); m != nil {
			facts = append(facts, fmt.Sprintf("FS_%s == FI_%[1]s", m[1]))
		} else if m := structLine.FindStringSubmatch(line); m != nil {
			name = m[1]
			relation := map[string]string{"": "==", "prefix": "<=", "padded": ">="}[m[2]]
			facts = append(facts, fmt.Sprintf("sizeof(struct fs_%s) %s sizeof(struct %[1]s)", name, relation))
		} else if m := memberLine.FindStringSubmatch(line); m != nil && !strings.HasPrefix(m[2], "skip") {
			facts = append(facts,
				fmt.Sprintf("offsetof(struct fs_%s, %s) == offsetof(struct %[1]s, %[2]s)", name, m[1]+m[2]),
				fmt.Sprintf("sizeof(((struct fs_%s *)0)->%s) == sizeof(((struct %[1]s *)0)->%[2]s)", name, m[1]+m[2]))
		}
	}
	source := realHeaders + strings.Replace(header, "#pragma once", "", 1)
	for _, fact := range facts {
		source += fmt.Sprintf("_Static_assert(%s, %[1]q);\n", fact)
	}
	return source, len(facts)
}

// compile finds the headers where the compiler does, and so by CPATH first.
func compile(source string) error {
	cc := exec.Command("cc", "-fsyntax-only", "-x", "c", "-")
	cc.Stdin = strings.NewReader(source)
	if out, err := cc.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

func TestDeclarationsMatchTheRealHeaders(t *testing.T) {
	rig.Need(t, "ofi-header", compile(realHeaders))
	header, err := os.ReadFile(declarations)
	require.NoError(t, err)

	source, facts := layoutAssertions(string(header))
	require.Greater(t, facts, 250, "most of the header was not understood")
	require.NoError(t, compile(source))

	moved, _ := layoutAssertions(strings.Replace(string(header), "void *skip1[4]", "void *skip1[3]", 1))
	require.ErrorContains(t, compile(moved), "sendmsg", "the check would miss a member out of place")
}
