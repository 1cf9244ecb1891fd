package shmem_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

// A program is what each PE of a test runs.
type program = func(t testing.TB, world *shmem.Team)

func asPE(programs ...program) paths.Body {
	return func(t testing.TB, g launchtest.Group) {
		require.NoError(t, shmem.Run(func(world *shmem.Team) error {
			for _, p := range programs {
				p(t, world)
			}
			return nil
		}, wpool.WithGroup(g)))
	}
}

// everywhere runs the programs, one after another, on every path with 1, 2, 5 and 8 PEs.
func everywhere(t *testing.T, programs ...program) {
	sizes := []int{1, 2, 5, 8}
	if testing.Short() {
		sizes = []int{3}
	}
	for _, n := range sizes {
		t.Run(fmt.Sprint(n), func(t *testing.T) { paths.Each(t, n, asPE(programs...)) })
	}
}

// rounds cuts a repetition count down under -short.
func rounds(n int) int {
	if testing.Short() {
		return max(n/10, 2)
	}
	return n
}

func alloc[T any](t testing.TB, world *shmem.Team, n int, opts ...shmem.AllocOption) []T {
	t.Helper()
	s, err := shmem.Alloc[T](world, n, opts...)
	require.NoError(t, err)
	return s
}

func word[T any](t testing.TB, world *shmem.Team) *T {
	t.Helper()
	p, err := shmem.New[T](world)
	require.NoError(t, err)
	return p
}

// ring returns the caller's number, its predecessor's, and its successor.
func ring(team *shmem.Team) (me, prev int, next shmem.PE) {
	me, n := team.MyPE(), team.NPEs()
	return me, (me + n - 1) % n, team.PE((me + 1) % n)
}

// pattern returns n elements that no other seed gives.
func pattern(seed, n int) []int64 {
	s := make([]int64, n)
	for i := range s {
		s[i] = int64(seed+1)<<32 | int64(i)
	}
	return s
}

// same is require.Equal for long slices, of which it reports the first difference.
func same[T comparable](t testing.TB, want, got []T) {
	t.Helper()
	require.Equal(t, len(want), len(got), "length")
	for i := range want {
		if want[i] != got[i] {
			t.Fatalf("element %d of %d is %v, want %v", i, len(want), got[i], want[i])
		}
	}
}

// panicOf returns the error with which f must panic.
func panicOf(t testing.TB, f func()) (err *shmem.Error) {
	t.Helper()
	defer func() {
		recovered := recover()
		require.IsType(t, err, recovered, "the panic: %v", recovered)
		err = recovered.(*shmem.Error)
	}()
	f()
	return nil
}

// refused requires that f panics with an error of that call and cause, and returns its text.
func refused(t testing.TB, op string, cause error, f func()) string {
	t.Helper()
	err := panicOf(t, f)
	require.ErrorIs(t, err, cause)
	require.Equal(t, op, err.Op)
	return err.Error()
}

// pingPong bounces a rising flag n times between each even PE and the next.
func pingPong(world *shmem.Team, flag *int64, n int) {
	me := world.MyPE()
	for i := int64(1); i <= int64(n); i++ {
		if me%2 == 0 {
			shmem.AtomicSet(world.PE(me+1), flag, i)
		}
		shmem.WaitUntil(world, flag, shmem.GE, i)
		if me%2 == 1 {
			shmem.AtomicSet(world.PE(me-1), flag, i)
		}
	}
}

func choose[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}
