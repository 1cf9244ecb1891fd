package launchtest

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/farside/farside/internal/bootstrap"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/status"
)

// envCall names, in a rank's process, the call of Run that started it.
const envCall = "FARSIDE_TEST_CALL"

// rankCall is empty unless this process is a rank. The rank's own children are not.
var rankCall = func() string {
	defer os.Unsetenv(envCall)
	return os.Getenv(envCall)
}()

// beRank runs the body as this process's rank, and then ends the test.
func beRank(t testing.TB, f func(testing.TB, Group), o *options) {
	settings, err := config.Load(o.settings, os.Environ())
	if err != nil {
		t.Fatal(err)
	}
	session, err := bootstrap.Join(settings)
	if err != nil {
		t.Fatal(err)
	}
	rank := &rankT{TB: t, stop: func(o outcome, _ string) {
		fmt.Println(marker + string(o))
		if o == skipped {
			session.Interrupt(0, "the test skipped")
		} else {
			session.Interrupt(1, "the test failed")
		}
	}}
	result := rank.run(func() { f(rank, &joined{session, o.settingsOf(session.Rank()), rank}) })
	if result == passed {
		if err := session.Leave(); err != nil {
			t.Fatal(err)
		}
		fmt.Println(marker + string(passed))
	}
	t.SkipNow() // the rest of the test is the parent's
}

// joined is the Group of one process. It hides the session's Abort and Lost: the test decides how the job ends.
type joined struct {
	session  *bootstrap.Session
	settings []config.Assignment
	t        *rankT
}

// Raced takes a report of the race checker.
func (g *joined) Raced(report string) { g.t.Error(report) }

func (g *joined) Rank() int                         { return g.session.Rank() }
func (g *joined) Size() int                         { return g.session.Size() }
func (g *joined) Allgather(dst, src []byte) error   { return g.session.Allgather(dst, src) }
func (g *joined) Settings() []config.Assignment     { return slices.Clone(g.settings) }
func (g *joined) Failed() <-chan struct{}           { return g.session.Failed() }
func (g *joined) Err() error                        { return g.session.Err() }
func (g *joined) Serve(report func() status.Report) { g.session.Serve(report) }
