package capi

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/scratch"
)

func TestEveryFamilyOnEveryPath(t *testing.T) {
	early := compile(t, "early_thread.c", "-c")
	for _, name := range []string{
		"rma.c", "atomics.c", "waits.c", "collectives.c", "teams.c", "memory.c", "threads.c", "signals.c",
		"profile.c", "legacy.c", "overloads.cpp",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			standard := "-std=c11"
			switch name {
			case "legacy.c":
				standard = "-std=c99"
			case "overloads.cpp":
				standard = "-std=c++11"
			}
			program := compile(t, name, standard, early)
			for _, p := range placements {
				t.Run(p.name, func(t *testing.T) { p.pass(t, program) })
			}
		})
	}
}

func TestGlobalsUnderEveryLayout(t *testing.T) {
	for _, flags := range []string{
		"-fno-pie -no-pie", "-fpie -pie -Wl,-z,now", "-O2 -Wl,-z,norelro", "-fcommon -Wl,-z,lazy", "-fuse-ld=gold", "-fsanitize=address",
	} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			mixed.pass(t, compile(t, "memory.c", strings.Fields(flags)...))
		})
	}
}

func TestTheDirectPathStaysInC(t *testing.T) {
	direct.pass(t, compile(t, "direct.c"))
}

// The program's own oracle is Go's path, which takes the longer vectors.
func TestShortCollectivesInCGiveGosBits(t *testing.T) {
	program := compile(t, "short_collectives.c")
	for _, n := range []int{2, 3, 7} {
		placement{hosts: []int{n}}.pass(t, program)
	}
}

func TestAProgramWithNoLauncherIsOnePE(t *testing.T) {
	require.Equal(t, "ok\n", scratch.Succeed(t, compile(t, "teams.c")).Stdout)
}

func TestTracingSeesTheDirectPath(t *testing.T) {
	traced := placement{hosts: []int{2}, settings: []string{"trace=" + filepath.Join(t.TempDir(), "trace.json"), "stats=true"}}
	r := scratch.Succeed(t, traced.command(t, compile(t, "profile.c"))...)
	require.Contains(t, r.Stderr, "direct")
}
