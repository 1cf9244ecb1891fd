package mpi

import (
	"slices"
	"testing"
)

func TestTheDirectPathStaysInC(t *testing.T) {
	each(t, []host{mpich}, []host{openMPI, mpich4, openMPI4, standardABI}, func(t *testing.T, h host) {
		program := h.compile(t, "direct/*.c", "-O2")
		h.pass(t, 2, program)
		t.Run("unless it is observed", func(t *testing.T) { h.pass(t, 2, "--stats", program, "observed") })
		t.Run("beside another host", func(t *testing.T) {
			on := func(name string) []string { return h.rank(t, "--set", "host="+name, program, "contention") }
			pass(t, 3, slices.Concat(h.job(2, on("a")...), []string{":", "-n", "1"}, on("b"))...)
		})
	})
}
