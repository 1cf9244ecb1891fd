package launch

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/rig"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/shmem"
)

const (
	soakRanks  = 4
	soakRounds = 20
)

func init() {
	// count raises a counter under a lock through each interface, and prints both once the library has closed.
	roles["count"] = func([]string) {
		var viaShmem, viaOsc int64
		shmem.Main(func(world *shmem.Team) error {
			lock, counter := &get(shmem.Alloc[shmem.Lock](world, 1))[0], &get(shmem.Alloc[int64](world, 1))[0]
			c := get(osc.Init())
			w := get(osc.Allocate[int64](c, 1))
			for range soakRounds {
				world.Lock(lock)
				shmem.PutValue(world.PE(0), counter, shmem.GetValue(world.PE(0), counter)+1)
				world.Unlock(lock)
				must(w.Lock(osc.Exclusive, 1))
				get(w.FetchAndOp(1, osc.At{Rank: 1}, osc.Sum))
				must(w.Unlock(1))
				world.Barrier()
			}
			must(w.LockAll())
			viaShmem, viaOsc = shmem.GetValue(world.PE(0), counter), get(w.FetchAndOp(0, osc.At{Rank: 1}, osc.NoOp))
			must(w.UnlockAll())
			must(w.Free())
			fmt.Println("counted", viaShmem, viaOsc)
			return c.Close()
		})
	}
}

func requireEmptyDir(t testing.TB, dir string) {
	t.Helper()
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)
}

// signalRank signals a rank as soon as it has said who it is, unless it has ended.
func (p *process) signalRank(rank int, sig syscall.Signal) {
	announced := regexp.MustCompile(fmt.Sprintf(`ready %d (\d+)\n`, rank))
	p.await("the rank", func() bool { return announced.MatchString(p.stderr.String()) })
	pid, _ := strconv.Atoi(announced.FindStringSubmatch(p.stderr.String())[1])
	if victim, err := os.FindProcess(pid); err == nil { // from here on the id cannot come to mean another process
		defer func() { _ = victim.Release() }()
		if p.started(pid) {
			_ = victim.Signal(sig)
		}
	}
}

func countingJob(t *testing.T, flags []string) *process {
	return job(t, flags, "-n", strconv.Itoa(soakRanks), "--set", "peer_timeout=2s",
		sh(`exec 4>&1 >&2; `+sayReady+`exec "$@" >&4 4>&-`), "sh", role("count"))
}

// TestSignalsAtRandomMoments strikes jobs at any time from their start to their close. The seed fixes the choices,
// and the scheduler the rest.
func TestSignalsAtRandomMoments(t *testing.T) {
	t.Parallel()
	trials := 12
	if rig.Requested("launch-soak") {
		trials = 500
	}
	placements := [][]string{nil, {"--set", "transports=tcp"}, pretendHosts(t, "a:1,b:3")}
	lengths := make([]time.Duration, len(placements))
	for i, flags := range placements {
		lengths[i] = deadline
		for range 2 {
			p := countingJob(t, flags)
			began := time.Now()
			p.start().wait()
			lengths[i] = min(lengths[i], time.Since(began))
			p.expect(0)
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	for trial := range trials {
		s := strike{
			flags: placements[trial%3], after: time.Duration(random.Float64() * float64(lengths[trial%3])), rank: random.IntN(soakRanks+1) - 1,
			signal: []syscall.Signal{syscall.SIGKILL, syscall.SIGKILL, syscall.SIGTERM, syscall.SIGSTOP}[random.IntN(4)],
		}
		t.Run(strconv.Itoa(trial), func(t *testing.T) {
			t.Parallel()
			for misses := 0; !s.try(t) && misses < 3; misses++ {
				s.after /= 2
			}
		})
	}
}

// strike is a signal for a rank, or for the launcher if rank is -1.
type strike struct {
	flags  []string
	after  time.Duration
	rank   int
	signal syscall.Signal
}

// try checks what becomes of one job, and reports whether the signal came in time to matter.
func (s strike) try(t *testing.T) (struck bool) {
	t.Logf("%+v", s)
	scratch := t.TempDir()
	p := countingJob(t, s.flags).with("TMPDIR=" + scratch).start()
	time.Sleep(s.after)
	if s.rank < 0 {
		_ = p.Process.Signal(s.signal) // the job may be over
		if s.signal == syscall.SIGSTOP {
			time.Sleep(s.after)
			_ = p.Process.Signal(syscall.SIGCONT)
		}
	} else {
		p.signalRank(s.rank, s.signal)
	}

	status, right := p.wait(), fmt.Sprint("counted ", soakRanks*soakRounds, soakRanks*soakRounds)
	t.Log("status", status)
	for _, line := range p.lines() {
		require.Equal(t, right, line)
	}
	switch {
	case status == 0 || s.rank < 0 && s.signal == syscall.SIGSTOP:
		require.Equal(t, slices.Repeat([]string{right}, soakRanks), p.lines(), p.transcript())
	case s.rank >= 0:
		require.Regexp(t, fmt.Sprintf(`farside: rank %d [^\n]*\n$`, s.rank), p.stderr.String())
	default:
		require.Equal(t, 128+int(s.signal), status, p.transcript())
	}
	p.expectNoSurvivors()
	requireEmptyDir(t, scratch)
	return status != 0 || s.rank < 0 && s.signal == syscall.SIGSTOP
}
