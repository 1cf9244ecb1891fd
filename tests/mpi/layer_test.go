package mpi

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRandomDatatypes(t *testing.T) {
	each(t, []host{mpich}, []host{openMPI}, func(t *testing.T, h host) { h.pass(t, 2, h.compile(t, "random_types.c")) })
}

func TestOverlappingCommunicatorsAndAWindowForTheHost(t *testing.T) {
	each(t, []host{mpich}, []host{openMPI}, func(t *testing.T, h host) {
		r := h.pass(t, 3, h.compile(t, "pools.c"))
		require.Equal(t, 1, strings.Count(r.Stderr, "left to the program's MPI, because its memory is a GPU's"), r.Stderr)
	})
}

func TestARankThatCannotStartFailsTheWindowOnAll(t *testing.T) {
	each(t, []host{mpich}, nil, func(t *testing.T, h host) { h.pass(t, 2, h.compile(t, "no_start.c")) })
}
