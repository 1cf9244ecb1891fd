package launchtest_test

import (
	"testing"

	"github.com/farside/farside/launcher/launchtest"
)

func ExampleRun() {
	// In a _test.go file, this would be func TestGather(t *testing.T).
	_ = func(t *testing.T) {
		launchtest.Run(t, 3, func(t testing.TB, g launchtest.Group) {
			// A real test would start with shmem.Init(wpool.WithGroup(g)).
			all := make([]byte, g.Size())
			if err := g.Allgather(all, []byte{'a' + byte(g.Rank())}); err != nil || string(all) != "abc" {
				t.Fatalf("gathered %q: %v", all, err)
			}
		}, launchtest.Hosts(2))
	}
}
