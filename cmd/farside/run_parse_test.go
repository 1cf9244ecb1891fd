package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
)

// Whatever the words, each program is made of words that were typed.
func FuzzRunCommandLine(f *testing.F) {
	f.Add("-np 2 --mca a b -env A b --map-by ppr:2:node:PE=2 p -x : -host a:2 -race -- -q")
	f.Add("-n4 -genv A=b -bind-to core:2 --cpu-set=0-1 -tags x --output tag,dir=d - :")
	f.Fuzz(func(t *testing.T, line string) {
		if strings.Contains(line, "-app") || strings.Contains(line, "-configfile") {
			t.Skip("it would read a file")
		}
		var o runOptions
		var cmd cobra.Command
		o.declare(&cmd)
		p, words := &parser{runOptions: &o, own: cmd.Flags()}, strings.Split(line, " ")
		p.declareForeign()
		if p.parse(slices.Clone(words)) != nil {
			return
		}
		for _, program := range o.programs {
			require.Subset(t, append(words, "", ":"), append(program.Args, program.Path))
		}
	})
}
