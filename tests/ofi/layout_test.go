package ofi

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

// factsOf returns what holds if header agrees with the library.
func factsOf(header string) (facts layout.Facts) {
	var name string
	for line := range strings.SplitSeq(header, "\n") {
		if m := constantLine.FindStringSubmatch(line); m != nil {
			facts.Add("FS_%s == FI_%[1]s", m[1])
		} else if m := structLine.FindStringSubmatch(line); m != nil {
			name = m[1]
			relation := map[string]string{"": "==", "prefix": "<=", "padded": ">="}[m[2]]
			facts.Add("sizeof(struct fs_%s) %s sizeof(struct %[1]s)", name, relation)
		} else if m := memberLine.FindStringSubmatch(line); m != nil && !strings.HasPrefix(m[2], "skip") {
			facts.SameMember("fs_"+name, m[1]+m[2], name, m[1]+m[2])
		}
	}
	return facts
}

func TestDeclarationsMatchTheRealHeaders(t *testing.T) {
	rig.Need(t, "ofi-header", layout.Compile(realHeaders))
	header, err := os.ReadFile(declarations)
	require.NoError(t, err)

	facts := factsOf(string(header))
	require.Greater(t, len(facts), 250, "most of the header was not understood")
	require.NoError(t, facts.Check(realHeaders, string(header)))

	moved := strings.Replace(string(header), "void *skip1[4]", "void *skip1[3]", 1)
	require.ErrorContains(t, facts.Check(realHeaders, moved), "sendmsg", "the check would miss a member out of place")
}
